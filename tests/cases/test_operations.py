import pytest
from hypothesis import given
from hypothesis import strategies as st

from surgformer_hf import InputError
from surgformer_hf.cases.operations import group_by_operation, group_k_fold


@pytest.mark.parametrize(
    ("names", "pattern", "expected"),
    [
        ("video01 video02", None, ["video01", "video02"]),
        ("a_part1 A_Part2 b-pt3 rampart1", None, ["A_Part2 a_part1", "b-pt3", "rampart1"]),
        ("a/001 a/002 b/001 c", None, ["a/001 a/002", "b/001", "c"]),
        ("2025/a 2025/b", None, ["2025/a", "2025/b"]),
        ("x/a x/b y/c", ".*", ["x/a", "x/b", "y/c"]),
        ("a_part1 a_part2 b", ".*", ["a_part1 a_part2", "b"]),
        ("p1_left p1_right p2_left", r"p\d", ["p1_left p1_right", "p2_left"]),
    ],
)
def test_the_files_of_one_operation_are_grouped(names, pattern, expected):
    assert [" ".join(group) for group in group_by_operation(names.split(), pattern)] == expected


@given(st.lists(st.integers(1, 3), min_size=2, max_size=12), st.integers(0, 99), st.data())
def test_each_operation_is_tested_once_and_whole(sizes, seed, data):
    operations = [[f"{number}/{part}" for part in range(size)] for number, size in enumerate(sizes)]
    count = data.draw(st.integers(2, len(sizes)))
    folds = group_k_fold(operations, count, seed)
    assert sorted(name for fold in folds for name in fold) == sorted(name for names in operations for name in names)
    counts = [sum(set(names) <= set(fold) for names in operations) for fold in folds]
    assert (len(folds), sum(counts)) == (count, len(sizes))
    assert max(counts) - min(counts) <= 1


@pytest.mark.parametrize(
    ("operations", "count", "cause"), [(1, 1, "at least two"), (3, 4, "folds must be"), (3, 1, "folds must be")]
)
def test_impossible_folds_are_refused(operations, count, cause):
    with pytest.raises(InputError, match=cause):
        group_k_fold([[str(number)] for number in range(operations)], count, 0)
