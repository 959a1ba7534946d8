import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

from surgformer_hf.results.latex import latex
from surgformer_hf.results.tables import Table, markdown

NAMES = ["<img src=x> *a* _b_ `c` [d](e) ~~f~~ |", "trailing\\", "# &amp; $x$ 100% ^{}", "a\n\n- b", "-- ?` \"q\" ''"]
LETTERS = ["剥離", "Доступ", "Częściowe ≥ β", "".join(map(chr, range(0xA0, 0x180))), "🙂\udc80"]


def tables_of(names):
    return [Table(f"By {name}", [name, "Figure"], [[name, "-1.5"]], f"Left out: {name}.", {(0, 1)}) for name in names]


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text_in_markdowns_titles_cells_and_notes(name):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown(tables_of([name])))
    texts = [
        "".join(part.content for part in token.children if part.type == "text") for token in tokens if token.children
    ]
    name = name.replace("\n", " ")
    assert texts == [f"By {name}", name, "Figure", name, "-1.5", f"Left out: {name}."]


def test_letters_that_pdflatex_lacks_get_a_stand_in_and_stay_in_the_source():
    assert r"Cz\nonlatin{ę}{e}ściowe $\geq$ $\beta$" in latex(tables_of(LETTERS))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_latex_compiles_whatever_the_names(tmp_path, packages):
    long = Table("By video", ["Video", "Figure"], [["a", "1"]] * 100, "A note.")
    (tmp_path / "scores.tex").write_text(latex([*tables_of(NAMES + LETTERS), long]), encoding="utf-8")
    paper = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}\input{{scores}}\end{{document}}"
    (tmp_path / "paper.tex").write_text(paper)
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-600:]
    assert b"Float too large" not in done.stdout
