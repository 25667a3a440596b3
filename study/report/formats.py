"""Tables as Markdown, LaTeX and CSV. Whatever a user has named stays text in each."""

import re
import unicodedata

import pandas as pd

from dashboards.content import Table

_ROWS_A_PAGE = 36
_WIDE_TEXT = 40
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau upsilon"
_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{
        chr(code): f"$\\{name}$" if name != "o" else name
        for code, name in enumerate(f"{_GREEK} phi chi psi omega".split(), ord("α"))
    },
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\`{}"},
    **{"<": "$<$", ">": "$>$", "|": "$|$", '"': "''", "[": "{[}", "]": "{]}", "*": "{*}"},
    **{"±": r"$\pm$", "·": r"$\cdot$", "×": r"$\times$", "≤": r"$\le$", "≥": r"$\ge$", "°": r"$^\circ$"},
    **{"–": "--", "—": "---", "“": "``", "”": "''", "‘": "`", "’": "'"},
    **{"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}", "æ": r"\ae{}", "µ": r"$\mu$"},
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def markdown(table: Table) -> str:
    def line(cells: list[str], bold: bool = False) -> str:
        texts = map(markdown_text, cells)
        return f"| {' | '.join(f'**{text}**' if bold and text else text for text in texts)} |"

    rule = "|" + "".join(" --- |" if column < table.labels else " ---: |" for column in range(len(table.header)))
    marked = set(table.marked)
    grid = [line(table.header), rule, *(line(row, index in marked) for index, row in enumerate(table.rows))]
    warnings = [f"> {markdown_text(caveat)}" for caveat in table.caveats]
    blocks = [f"**{markdown_text(table.title)}**", *warnings, "\n".join(grid), *map(markdown_text, table.notes)]
    return "\n\n".join(blocks) + "\n"


def markdown_text(text: str) -> str:
    """An underscore inside a word means nothing to Markdown, and is left readable."""
    escaped = re.sub(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
    # At the start of a paragraph these would make a heading, a list or a rule.
    return re.sub(r"^(\d+(?=[.)](?: |$))|(?=#|[-+](?: |$)|--))", r"\1\\", escaped)


def latex(table: Table) -> str:
    """Floats to `\\input`, one a page. They need booktabs, and graphicx to shrink a table that is too wide."""
    columns = "".join(_alignment(table, column) for column in range(len(table.header)))
    marked = set(table.marked)
    lines = [_latex_row(row, index in marked) for index, row in enumerate(table.rows)]
    notes = latex_text(" ".join([*table.caveats, *table.notes]))
    pages = [
        [
            r"\begin{table*}[htbp]",
            rf"\caption{{{latex_text(table.title)}{' (continued)' if first else ''}}}",
            r"\centering\small",
            rf"\sbox0{{\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            _latex_row(table.header),
            r"\midrule",
            *lines[first : first + _ROWS_A_PAGE],
            r"\bottomrule",
            r"\end{tabular}}",
            r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi\usebox0",
            rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {notes}}}",
            r"\end{table*}",
        ]
        for first in range(0, max(len(lines), 1), _ROWS_A_PAGE)
    ]
    return "% Needs \\usepackage{booktabs}; with graphicx, a wide table is shrunk to fit.\n" + "\\clearpage\n".join(
        "\n".join(page) + "\n" for page in pages
    )


def _alignment(table: Table, column: int) -> str:
    if column >= table.labels:
        return "r"
    return r"p{0.35\linewidth}" if any(len(row[column]) > _WIDE_TEXT for row in table.rows) else "l"


def _latex_row(cells: list[str], bold: bool = False) -> str:
    return " & ".join(rf"\textbf{{{text}}}" if bold else text for text in map(latex_text, cells)) + r" \\"


def latex_text(text: str) -> str:
    """Plain ASCII, which every engine takes. A character that pdfLaTeX has no glyph for is given by its number."""
    escaped = re.sub(r"[^A-Za-z0-9 .,:;()=+/!?'@-]|-(?=-)", _latex_character, " ".join(text.split()))
    return re.sub(r"(?<!\S)-(?=\d)", "$-$", escaped)


def _latex_character(match: re.Match[str]) -> str:
    char = match[0]
    if char == "-":
        return "-{}"
    if char in _LATEX:
        return _LATEX[char]
    base, *accents = list(unicodedata.normalize("NFD", char))
    if base.isascii() and len(accents) == 1 and accents[0] in _ACCENTS:
        return rf"\{_ACCENTS[accents[0]]}{{{base}}}"
    return f"{{[U+{ord(char):04X}]}}"


def csv(frame: pd.DataFrame) -> str:
    """A spreadsheet would run text that starts like a formula, so such text gets a leading apostrophe."""
    columns = frame.select_dtypes(["str", "object"]).items()
    texts = {str(name): column.astype("category").map(_csv_text, na_action="ignore") for name, column in columns}
    return frame.assign(**texts).rename(columns=_csv_text).to_csv(index=False)


def table_csv(table: Table) -> str:
    rows = [[*table.header, "caveats"], *([*row, " ".join(table.caveats)] for row in table.rows)]
    return pd.DataFrame(rows).map(_csv_text).to_csv(index=False, header=False)


def _csv_text(text: object) -> object:
    is_formula = (
        isinstance(text, str) and re.match(r"\s*[=+\-@]|[\t\r]", text) and not re.fullmatch(r"[+-][\d.]+", text)
    )
    return f"'{text}" if is_formula else text
