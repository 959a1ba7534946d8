import pytest

from surgformer_hf.errors import spelling_settings


@pytest.fixture(autouse=True)
def settings_spelt_as_flags():
    with spelling_settings(lambda name: "--" + name.replace("_", "-")):
        yield
