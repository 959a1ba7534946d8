import numpy as np
import pytest

from surgformer_hf import InputError
from surgformer_hf.runtime.feature_store import FeatureStore

ROWS = np.arange(30, dtype=np.float32).reshape(10, 3)


class Encoder:
    def __init__(self, dies_at=None):
        self.dies_at, self.asked_from = dies_at, []

    def __call__(self, first):
        self.asked_from.append(first)
        return 39, self.batches(first)

    def batches(self, first):
        for step in range(first, len(ROWS)):
            if step == self.dies_at:
                raise KeyboardInterrupt
            yield ROWS[step : step + 1]


def test_a_recording_is_encoded_once(tmp_path):
    encode = Encoder()
    for _ in range(2):
        features = FeatureStore(tmp_path, 3).get("case", encode)
        assert (features.values.tolist(), features.seconds) == (ROWS.tolist(), 39)
    assert encode.asked_from == [0]


@pytest.mark.parametrize("torn_bytes", [0, 5])
def test_it_resumes_after_a_kill_even_in_the_middle_of_a_row(tmp_path, torn_bytes):
    with pytest.raises(KeyboardInterrupt):
        FeatureStore(tmp_path, 3).get("case", Encoder(dies_at=4))
    with (tmp_path / "case.float32").open("ab") as file:
        file.write(b"\xff" * torn_bytes)
    encode = Encoder()
    np.testing.assert_array_equal(FeatureStore(tmp_path, 3).get("case", encode).values, ROWS)
    assert encode.asked_from == [4]


def test_features_that_were_cut_short_or_deleted_are_made_again(tmp_path):
    store = FeatureStore(tmp_path, 3)
    store.get("case", Encoder())
    (tmp_path / "case.float32").unlink()
    np.testing.assert_array_equal(store.get("case", Encoder()).values, ROWS)


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "case.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="upgrade"):
        FeatureStore(tmp_path, 3).get("case", Encoder())
