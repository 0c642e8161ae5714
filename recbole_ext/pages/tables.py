"""A DataFrame as text."""

import re
from collections.abc import Callable
from typing import Any

import pandas as pd

_LATEX = {sign: rf"\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line's end, these two would be read as its arguments.
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
}
# pdfLaTeX reads none of these as text.
_SIGNS = "†↓→×≤≥αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"  # noqa: RUF001
_THEIR_NAMES = """dagger downarrow rightarrow times le ge alpha beta gamma delta epsilon zeta eta theta iota
kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi
Omega"""
_LATEX |= {sign: rf"$\{name}$" for sign, name in zip(_SIGNS, _THEIR_NAMES.split(), strict=True)}


def shown(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.4f}" if isinstance(value, float) else re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(value))


def as_text(table: pd.DataFrame) -> str:
    return _laid_out(table, str, "simple")


def as_markdown(table: pd.DataFrame) -> str:
    return _laid_out(table, markdown, "github")


def as_latex(table: pd.DataFrame) -> str:
    """With the rules of the package booktabs."""
    rows = [" & ".join(latex(shown(cell)) for cell in row) + r" \\" for row in [table.columns, *table.values]]
    start = rf"\begin{{tabular}}{{{'l' * table.shape[1]}}}"
    return "\n".join([start, r"\toprule", rows[0], r"\midrule", *rows[1:], r"\bottomrule", r"\end{tabular}"])


def as_csv(table: pd.DataFrame) -> str:
    return table.map(inert).rename(columns=inert).to_csv(index=False, lineterminator="\n")


def inert(value: Any) -> Any:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+@-]|[\t\r]", value) else value


def latex(text: str) -> str:
    return "".join(_LATEX.get(sign, sign) for sign in text)


def markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", text)


def _laid_out(table: pd.DataFrame, escape: Callable[[str], str], style: str) -> str:
    cells = (
        table.astype(object)
        .map(lambda value: escape(shown(value)))
        .rename(columns=lambda name: escape(str(name)))
    )
    return cells.to_markdown(index=False, tablefmt=style, disable_numparse=True)
