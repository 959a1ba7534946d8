from pathlib import Path

import pytest

from surgformer_hf import InputError
from surgformer_hf.cases.case import Case, Cases
from surgformer_hf.cases.table import read_case_table

CASES = Cases(Case(name, (Path(f"{name}.mp4"),)) for name in ("op1", "2024/op2", "video03"))
EXPECTED = {"op1": {"Surgeon": "Müller, A", "grade": "3"}, "2024/op2": {"Surgeon": "Li", "grade": ""}}


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "cases.csv").write_bytes(text.encode(encoding))
    return read_case_table(tmp_path / "cases.csv", CASES)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('case,Surgeon,grade\nop1,"Müller, A",3\n2024/op2,Li,\n', "utf-8"),
        ("Case;Surgeon;grade\r\nOP1;Müller, A;3\r\n;;\r\nop2.mp4;Li;\r\n", "cp1252"),
        ('Our cases,,\n,,\nSurgeon,grade,Video\n"Müller, A",3,op1\nLi,,2024\\op2\n', "utf-8-sig"),
        ("Fall\tSurgeon\tgrade\nop1\tMüller, A\t3\nop2\tLi\n", "utf-16"),
        ("sep=;\ncase;Surgeon;grade\nop1;Müller, A;3\nop2;Li;\n", "utf-8"),
    ],
)
def test_it_is_read_as_spreadsheets_save_it(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding).rows == EXPECTED


def test_a_row_that_matches_no_case_is_named(tmp_path):
    with pytest.warns(UserWarning, match=r"match no case: op9 \(line 3\)"):
        table = read(tmp_path, "case,surgeon\nop1,Li\nop9,Li\nop2,LI\n")
    assert table.column("Surgeon") == {"op1": "Li", "2024/op2": "Li"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("op1,Li\nop2,Li\n", "needs a row of headings"),
        ("case,surgeon\nop1,Li\nop1,Ng\n", "line 3: is a second row for op1"),
        ("case,surgeon\nop1,Li,A\n", "line 2: has more cells than headings"),
        ("case,grade,Grade\nop1,1,2\n", "two columns with one heading"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)
