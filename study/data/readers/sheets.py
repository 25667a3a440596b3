"""Label files as cells of text, so that ids keep their leading zeros."""

import csv
import gzip
import io
import math
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

import charset_normalizer

from study.errors import StudyError

Cells = list[list[str]]

HEADER_WITHIN = 30
TEXT_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".txt")

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_MOST_CELLS = 10_000_000
_ROW_COST = 9  # A row takes as much memory as this many cells.
_MOST_UNPACKED = 2**29
_MOST_TEXT = 2**28
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def read_text(path: Path) -> str:
    # A table of ids and symbols is no prose, so no amount of disorder rules an encoding out.
    found = charset_normalizer.from_bytes(_content(path), cp_isolation=_ENCODINGS, threshold=math.inf).best()
    if found is None or "\0" in str(found):
        raise StudyError(f"{path.name} must be text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8.")
    return str(found).replace("\r\n", "\n").replace("\r", "\n")


def first_words(path: Path) -> list[str]:
    """What can be made out of the beginning of a file that cannot be read as a table."""
    text = _content(path, 2**13).replace(b"\0", b"").decode("latin-1")
    return [*filter(None, dict.fromkeys(word.strip() for word in re.split(r'[,;\t|"\r\n]', text)))]


def _content(path: Path, size: int = _MOST_TEXT + 1) -> bytes:
    if not path.is_file():
        raise StudyError(f"{path.name} must be a file, and is a link to nothing or a device.")
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            # In pieces, since one read sets aside all that it is asked for.
            content = bytearray()
            while len(content) < size and (piece := file.read(min(size, 2**20))):
                content += piece
    except (OSError, EOFError, zlib.error) as error:
        raise StudyError(f"{path.name} cannot be read: {error}.") from error
    if len(content) > _MOST_TEXT:
        raise StudyError(f"{path.name} holds over {_MOST_TEXT // 2**20} MB, too much for a label table.")
    return bytes(content)


def read_sheets(path: Path, rate: Callable[[list[str]], int]) -> dict[str, Cells]:
    """By sheet name, which is empty but in a workbook. The delimiter is the one whose best row `rate` puts highest."""
    suffix = path.suffix.lower()
    if path.name.lower().endswith(TEXT_SUFFIXES):
        return {"": _delimited(path, rate)}
    try:
        sheets = {"": _parquet(path)} if suffix == ".parquet" else _workbook(path)
    except (StudyError, KeyboardInterrupt):
        raise
    except BaseException as error:  # Each library has errors of its own, and calamine's panics are no Exception.
        raise StudyError(f"{path.name} cannot be read as a {suffix} file: {error}.") from error
    return {name: [[_text(cell) for cell in row] for row in rows] for name, rows in sheets.items()}


def _delimited(path: Path, rate: Callable[[list[str]], int]) -> Cells:
    text = read_text(path)
    top = text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN]

    def merit(delimiter: str) -> tuple[int, int]:
        return max((rate(cells), len(cells)) for cells in (line.split(delimiter) for line in top))

    delimiter = max(",;\t|", key=merit)
    if path.suffix.lower() == ".txt" and not any(delimiter in line for line in top):
        delimiter = " "
    if text.count(delimiter) + (_ROW_COST + 1) * text.count("\n") > 2 * _MOST_CELLS:
        raise StudyError(f"{path.name} is too large for a label table; keep only the rows and columns that you need.")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: Cells = []
    try:
        rows.extend([cell.strip() for cell in row] for row in reader)
    except csv.Error as error:
        limit = csv.field_size_limit()
        if len(text.split("\n", reader.line_num)[reader.line_num - 1]) > limit:
            cause = f"a cell of over {limit:,} characters in row {len(rows) + 1}; shorten it"
        else:
            cause = f"a stray quotation mark in row {len(rows) + 1} ({error})"
        raise StudyError(f"{path.name} has {cause}.") from None
    return rows


def _parquet(path: Path) -> list[list]:
    import pyarrow.parquet

    declared = pyarrow.parquet.read_metadata(path)
    if declared.num_rows * (declared.num_columns + _ROW_COST) > 2 * _MOST_CELLS:
        raise StudyError(f"{path.name} has {declared.num_rows:,} rows, too many for a label table.")
    columns = pyarrow.parquet.read_table(path).to_pydict()
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def _workbook(path: Path) -> dict[str, list]:
    from python_calamine import CalamineWorkbook

    sheets, merges = {}, path.suffix.lower() != ".ods"
    _check_packed(path)
    with CalamineWorkbook.from_path(path) as book:
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
            _check_extent(path, *(last + 1 for last in sheet.end or (0, 0)))
            rows = sheets[name] = sheet.to_python(skip_empty_area=False)
            # A patient's id is often one cell merged down all of their rows.
            for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
                for row in rows[top + 1 : bottom + 1]:
                    row[left : left + 1] = rows[top][left : left + 1]
    return sheets


def _check_extent(path: Path, rows: int, columns: int) -> None:
    if rows * (columns + _ROW_COST) > _MOST_CELLS:
        raise StudyError(
            f"{path.name} has cells as far as row {rows:,} and column {columns:,}, too many for a workbook of labels; "
            "delete any stray cell far from the table, or save the table as CSV."
        )


def _check_packed(path: Path) -> None:
    """calamine sets aside the whole rectangle of a sheet's cells, and ends the process if it cannot."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist() if member.filename.endswith(".xml")) > _MOST_UNPACKED:
            raise StudyError(f"{path.name} unpacks to over {_MOST_UNPACKED // 2**20} MB; save the table as CSV.")
        for name in archive.namelist():
            if name == "content.xml":
                for sheet in ElementTree.fromstring(archive.read(name)).iter(f"{_ODS}table"):
                    _check_extent(path, *_ods_extent(sheet))
            elif name.endswith(".xml"):
                _check_extent(path, *_xlsx_extent(archive.read(name)))


def _xlsx_extent(sheet: bytes) -> tuple[int, int]:
    """Cells that have only a format close their own tag, and do not count."""
    rows, letters = 0, b""
    for cell in re.finditer(rb"""<(?:\w+:)?c\s(?:[^<>]*\s)?r=["']([A-Za-z]+)(\d+)[^<>]*(?<!/)>""", sheet):
        rows = max(rows, int(cell[2]))
        letters = max(letters, cell[1].upper().rjust(8))
    return rows, sum((letter - ord("@")) * 26**power for power, letter in enumerate(reversed(letters.strip())))


def _ods_extent(sheet: ElementTree.Element) -> tuple[int, int]:
    """Empty rows and cells are stored once, with the number of their repeats."""
    rows = columns = down = 0
    for row in sheet.iter(f"{_ODS}table-row"):
        down += int(row.get(f"{_ODS}number-rows-repeated", 1))
        across = 0
        for cell in row:
            across += int(cell.get(f"{_ODS}number-columns-repeated", 1))
            if len(cell) or any(key.endswith("value-type") for key in cell.attrib):
                rows, columns = down, max(columns, across)
    return rows, columns


def _text(cell: object) -> str:
    if isinstance(cell, list):
        return "|".join(map(_text, cell))
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return "" if cell is None else str(cell).strip()
