from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surgformer_hf import InputError
from surgformer_hf.study.columns import read_axis, split_into_groups

FORMS = [
    *("%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"),
    *("%d.%m.%y", "%m/%d/%y %I:%M %p", "%d-%m-%Y", "%d-%b-%y", "%d %B %Y", "%b %d, %Y", "%A, %B %d, %Y"),
]


def places(*texts, heading="date"):
    return list(read_axis(heading, dict(enumerate(texts))).places.values())


@pytest.mark.parametrize("form", FORMS)
@given(st.lists(st.dates(datetime(1990, 1, 1).date(), datetime(2060, 1, 1).date()), max_size=3))
def test_dates_are_read_as_spreadsheets_write_them(form, days):
    days = [datetime(day.year, day.month, day.day) for day in (*days, datetime(2025, 3, 13))]
    assert places(*(day.strftime(form) for day in days)) == days


def test_excels_count_of_days_is_a_date_only_under_such_a_heading():
    assert places("45728", "2025-03-13 14:30") == [datetime(2025, 3, 12), datetime(2025, 3, 13, 14, 30)]
    assert places("45728", heading="cost") == [45728]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1,5", "-2", "−0,25", "1.200"], [1.5, -2, -0.25, 1200]),
        (["9.5", "1,200", "1\xa0300", "1.5E+01", "１．５"], [9.5, 1200, 1300, 15, 1.5]),
        (["3.5", "?", "N/A", "#DIV/0!", "0"], [3.5, 0]),
    ],
)
def test_numbers_are_read_in_either_convention(texts, expected):
    assert places(*texts, heading="experience") == expected


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["03/04/2025", "05/04/2025"], "whether the day or the month comes first"),
        (["13/04/2025", "04/13/2025"], "mixes kinds"),
        (["999", "1,200"], "for decimals or for thousands"),
        (["2025-02-30"], "'2025-02-30', which is no date"),
        (["4", "about 5"], "'about 5', which is no date and no number"),
        (["junior"], "no dates and no numbers"),
    ],
)
def test_a_column_that_is_unclear_is_refused_with_the_cause(texts, cause):
    with pytest.raises(InputError, match=cause):
        places(*texts)


def test_groups_are_in_the_order_of_their_numbers_dates_or_names():
    def order(*texts):
        return list(
            split_into_groups([*map(str, range(len(texts))), "x"], "it", dict(zip("0123", texts, strict=False)))
        )

    assert order("10", "-1.5", "9") == ["-1.5", "9", "10", "(none)"]
    assert order("Trainee", "Trainee.", "Ｔｒａｉｎｅｅ") == ["Trainee", "(none)"]
    assert order("Jan-25", "Dec-24") == ["Dec-24", "Jan-25", "(none)"]
    assert order("ST10", "ST3", "consultant") == ["consultant", "ST3", "ST10", "(none)"]
