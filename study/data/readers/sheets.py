"""Label files as cells of text, so that ids keep their leading zeros."""

import csv
import io
from collections.abc import Callable
from pathlib import Path

import charset_normalizer

from study.errors import StudyError

Cells = list[list[str]]

HEADER_WITHIN = 30


def read_text(path: Path) -> str:
    found = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if found is None or "\0" in str(found):
        raise StudyError(f"{path.name} must be text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8.")
    return str(found).replace("\r\n", "\n").replace("\r", "\n")


def read_sheets(path: Path, rate: Callable[[list[str]], int]) -> dict[str, Cells]:
    """By sheet name, which is empty but in a workbook. The delimiter is the one whose best row `rate` puts highest."""
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv", ".txt"):
        return {"": _delimited(path, rate)}
    try:
        sheets = {"": _parquet(path)} if suffix == ".parquet" else _workbook(path)
    except Exception as error:  # Each library has errors of its own.
        raise StudyError(f"{path.name} cannot be read as a {suffix} file: {error}.") from error
    return {name: [[_text(cell) for cell in row] for row in rows] for name, rows in sheets.items()}


def _delimited(path: Path, rate: Callable[[list[str]], int]) -> Cells:
    text = read_text(path)
    top = text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN]

    def merit(delimiter: str) -> tuple[int, int]:
        return max((rate(cells), len(cells)) for cells in (line.split(delimiter) for line in top))

    reader = csv.reader(io.StringIO(text), delimiter=max(",;\t|", key=merit), skipinitialspace=True, strict=True)
    rows: Cells = []
    try:
        rows.extend([cell.strip() for cell in row] for row in reader)
    except csv.Error as error:
        raise StudyError(f"{path.name} has a stray quotation mark in row {len(rows) + 1} ({error}).") from None
    return rows


def _parquet(path: Path) -> list[list]:
    import pyarrow.parquet

    columns = pyarrow.parquet.read_table(path).to_pydict()
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def _workbook(path: Path) -> dict[str, list]:
    from python_calamine import CalamineWorkbook

    sheets, merges = {}, path.suffix.lower() != ".ods"
    with CalamineWorkbook.from_path(path) as book:
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
            rows = sheets[name] = sheet.to_python(skip_empty_area=False)
            # A patient's id is often one cell merged down all of their rows.
            for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
                for row in rows[top + 1 : bottom + 1]:
                    row[left : left + 1] = rows[top][left : left + 1]
    return sheets


def _text(cell: object) -> str:
    if isinstance(cell, list):
        return "|".join(map(_text, cell))
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return "" if cell is None else str(cell).strip()
