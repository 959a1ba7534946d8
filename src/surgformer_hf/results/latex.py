"""Tables as LaTeX that compiles with any engine, whatever the names in them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from .tables import Table, one_line

PREAMBLE = r"""% Needs \usepackage{booktabs}. With graphicx too, a wide table shrinks to fit.
\providecommand{\resizebox}[3]{#3}
"""
FIT_TO_PAGE = "\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%\n"
_NON_LATIN = r"""% Letters that the usual fonts lack are printed by their codes. With a font that has them, say
% \newcommand{\nonlatin}[2]{#1} first.
\providecommand{\nonlatin}[2]{#2}
"""
_ROWS_ON_A_PAGE = 42
_SYMBOLS = {"±": "pm", "≥": "geq", "≤": "leq", "→": "rightarrow", "×": "times", "†": "dagger", "µ": "mu"}
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_ESCAPES = (
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "–": "--", "−": "$-$"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    | {"`": r"\textasciigrave{}", '"': r"\texttt{\symbol{34}}"}
)
_MATHS = {character: f"$\\{name}$" for character, name in (_SYMBOLS | _GREEK).items()}
# What pdfLaTeX's default fonts can set: these, and a Latin letter under most accents.
_SETTABLE = re.compile("[ -~ßæÆøØœŒłŁı°§‘’“”—…–−]|[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]")


def latex(tables: Iterable[Table]) -> str:
    body = "\n".join(page for table in tables for page in _pages(table))
    return PREAMBLE + (_NON_LATIN if "\\nonlatin" in body else "") + body


def _pages(table: Table) -> Iterator[str]:
    def line(cells: Sequence[str], row: int) -> str:
        texts = (re.sub(r"(?<![^ (])-(?=\d)", "$-$", _text(cell)) for cell in cells)
        marked = (f"\\textbf{{{text}}}" if (row, column) in table.bold else text for column, text in enumerate(texts))
        return ("\\midrule\n" if row == table.rule_above else "") + " & ".join(marked) + " \\\\\n"

    rows = [line(cells, row) for row, cells in enumerate(table.rows)]
    for first in range(0, len(rows), _ROWS_ON_A_PAGE):
        caption = f"{table.title}, continued." if first else f"{table.title}. {table.note}"
        yield (
            f"\\begin{{table}}\n\\centering\n\\caption{{{_text(caption)}}}\n{FIT_TO_PAGE}"
            f"\\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}\n\\toprule\n{line(table.header, -1)}\\midrule\n"
            f"{''.join(rows[first : first + _ROWS_ON_A_PAGE])}\\bottomrule\n\\end{{tabular}}}}\n\\end{{table}}\n"
        )


def _text(text: str) -> str:
    def is_settable(character: str) -> bool:
        has_accent = "À" <= character <= "ž"
        return character in _MATHS or bool(
            _SETTABLE.fullmatch(unicodedata.normalize("NFD", character) if has_accent else character)
        )

    def escaped(plain: str) -> str:
        return re.sub(r"-(?=-)|'(?=')", r"\g<0>\0", plain).translate(escapes)

    def stand_in(character: str) -> str:
        plain = unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
        return escaped(plain) or f"{{\\scriptsize U+{ord(character):04X}}}"

    escapes = str.maketrans(_ESCAPES | _MATHS | {"\0": "{}"})  # Two hyphens are kept apart, or they make a dash.
    runs = groupby(unicodedata.normalize("NFC", one_line(text)), is_settable)
    return "".join(
        escaped(run) if settable else f"\\nonlatin{{{run}}}{{{''.join(map(stand_in, run))}}}"
        for settable, run in ((settable, "".join(characters)) for settable, characters in runs)
    )
