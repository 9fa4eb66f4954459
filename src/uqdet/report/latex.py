"""A table as LaTeX, for the packages booktabs and adjustbox."""

import re

from uqdet.report.blocks import Cell, Table

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # A row that starts with a bracket or a star would be read as an argument of the line break before it.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " "}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "±": r"$\pm$", "↑": r"$\uparrow$", "↓": r"$\downarrow$"}
)
_LONG_TEXT = 40


def escape(text: str) -> str:
    return re.sub(r'"([^"]*)"', r"``\1''", text.translate(_ESCAPES))


def to_latex(table: Table, name: str, caption: str) -> str:
    notes = table.notes
    columns = [
        "r" if numeric else "p{5cm}" if any(len(str(row[index])) > _LONG_TEXT for row in table.rows) else "l"
        for index, numeric in enumerate(table.numeric)
    ]
    lines = [
        r"% \usepackage{booktabs,adjustbox}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape(caption)}}}\label{{tab:{name}}}",
        r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.85\textheight}",
        rf"\begin{{tabular}}{{{''.join(columns)}}}",
        r"\toprule",
        " & ".join(map(escape, table.header)) + r" \\",
        r"\midrule",
        *(" & ".join(_cell(cell, notes) for cell in row) + r" \\" for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
        *(rf"\par{{\footnotesize\textsuperscript{{{mark}}}{escape(note)}}}" for note, mark in notes.items()),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _cell(cell: str | Cell, notes: dict[str, str]) -> str:
    if isinstance(cell, str):
        return escape(cell)
    mark = rf"\textsuperscript{{{notes[cell.note]}}}" if cell.note else ""
    interval = rf" {{\scriptsize {cell.interval}}}" if cell.interval else ""
    return f"{cell.text}{mark}{interval}".replace("-", "$-$")
