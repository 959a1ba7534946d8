"""A short round of the case screen and the stand-alone page in Firefox and WebKit."""

import pytest

from surgformer_hf.cases.case import Case
from surgformer_hf.results.page.stand_alone import review_page
from surgformer_hf.storage.files import write_text
from tests.support.recordings import X264
from tests.support.review import needs_ffmpeg, predicted, rows_of, stamped, stored_of
from tests.support.webdriver import session_of

pytestmark = [pytest.mark.slow, needs_ffmpeg]


@pytest.fixture(scope="module", params=["firefox", "webkit"])
def session(request):
    with session_of(request.param) as session:
        yield session


def test_a_case_is_labelled_by_an_answer_and_on_the_timeline(session, app, tmp_path):
    stamped(tmp_path / "videos" / "a.mp4", 30)
    client = app()
    session.goto(f"{client.address}?case={rows_of(client)['a']['id']}")
    session.wait_for("#quiz[data-state=asking]")
    second = int(session.evaluate("document.querySelector('#quiz').dataset.second"))
    session.wait_for_picture(second)
    session.press("2")
    session.wait_for(f"#quiz[data-state=asking]:not([data-second='{second}'])")

    session.press("jg29\ue007")  # The last is Enter.
    session.wait_for_picture(29)
    assert session.evaluate("document.querySelector('#stills').hidden"), "the browser did not play the file itself"
    session.click("#palette button:nth-of-type(3)")
    session.wait_for("#saving[data-state=saved]")
    given = [row for row in (tmp_path / "labels" / "a.csv").read_text().splitlines()[1:] if "unchecked" not in row]
    assert given == [f"{second},{second + 1},Repair,seen", "29,30,Closure,set"]


@pytest.mark.parametrize(("name", "options"), [("a.mp4", X264), ("a.webm", "-c:v libvpx")], ids=["mp4", "webm"])
def test_the_stand_alone_page_shows_a_segments_picture_and_no_other_recordings(session, tmp_path, name, options):
    stamped(video := tmp_path / name, 12, options)
    timeline = predicted([(0, 3), (1, 7), (2, 2)])
    text = review_page(tmp_path / "a", Case("a", (video,)), timeline, stored_of([video], timeline))
    write_text(tmp_path / "a.html", text)
    session.goto((tmp_path / "a.html").as_uri())
    session.click("#segments .row:nth-child(3)")
    session.wait_for_picture(10)
    assert session.text_of("#now .phase") == "Closure"

    session.goto("about:blank")
    stamped(video, 15, options)
    session.goto((tmp_path / "a.html").as_uri())
    assert "is now another recording" in session.text_of("#unplayable:not([hidden])")
