from dataclasses import replace

import numpy as np
import pytest
from matplotlib import font_manager
from PIL import Image

from surgformer_hf import Timeline
from surgformer_hf.results import plotting
from surgformer_hf.results.plotting import Lettering
from surgformer_hf.results.scores.figures import save_confusion, save_ribbons


def test_a_hundred_phases_give_a_figure_of_bounded_size(tmp_path):
    save_confusion(tmp_path / "confusion.png", np.eye(100).tolist(), [f"Step {n}" for n in range(100)], "Title")
    with Image.open(tmp_path / "confusion.png") as figure:
        assert figure.width * figure.height < 11_000_000


def test_a_name_that_no_font_can_draw_gives_way_to_its_number(monkeypatch):
    monkeypatch.setattr(plotting, "_family_with", lambda letter: "DejaVu Sans" if letter < "\u3000" else None)
    with pytest.warns(UserWarning, match="no installed font"):
        assert Lettering(keeps_text=False).labels(["Доступ", "剥離"], "Phase") == ["Доступ", "Phase no. 2"]
    assert Lettering(keeps_text=True).labels(["剥離"], "Phase") == ["剥離"]


def test_a_font_that_draws_only_boxes_is_not_taken():
    with pytest.warns(UserWarning, match="no installed font"):
        assert Lettering(keeps_text=False).labels(["\U0010fffd"], "Video") == ["Video no. 1"]


@pytest.mark.filterwarnings("ignore:no installed font")
def test_looking_for_a_font_with_chinese_letters_logs_nothing(tmp_path, caplog, monkeypatch):
    fonts = font_manager.fontManager.ttflist
    light = replace(fonts[0], name="A Sans with no regular weight", weight=200)
    monkeypatch.setattr(font_manager.fontManager, "ttflist", [light, *fonts])
    timeline = Timeline(np.array([0, 1]), ("游离", "缝合"))
    save_ribbons(tmp_path / "ribbons.png", {"手术": [timeline, timeline]})
    assert caplog.messages == []
