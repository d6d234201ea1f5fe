import json
from datetime import datetime, timedelta

import pytest

import unstill
from tests.browser import count_broken_images, open_page
from tests.classification.conftest import colour_detector  # noqa: F401
from tests.commands import run_command
from tests.encoding import list_packet_ranges
from tests.scan.scenes import write_crossing_video
from tests.scan.test_labels import write_visits
from unstill.report.scan_page import write_scan_report

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)> 'a\" #1 100% &amp;"
ZONE = "</script><b>left"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("page")
    write_crossing_video(directory / "in" / f"{MARKUP}.mp4", 14, (1, 3), (8, 12), sound=("aac", 14))
    write_crossing_video(directory / "in" / "old_20240501_235957.avi", 6, (2, 4), codec="mpeg4", b="500k")
    write_crossing_video(directory / "in" / "phone.mov", 6, (2, 4), sound=("pcm_mulaw", 6))
    cut = write_crossing_video(directory / "in" / "cut.mkv", 10)
    cut.write_bytes(cut.read_bytes()[: list_packet_ranges(cut)[50][0]])
    (directory / "in" / "empty.mp4").touch()
    zones = [unstill.Zone(ZONE, ((0, 0), (64, 96))), unstill.Zone("sky", ((0, 0), (128, 10)))]
    unstill.scan(directory / "in", directory / "out", zones=zones)
    return directory


def test_page_shows_names_as_text_and_marks_what_was_not_read(directory):
    with open_page(directory / "out" / "index.html") as page:
        assert page.locator("#events .event").count() == 4
        assert count_broken_images(page) == page.locator("#player img").count()  # that one has no source yet
        assert f"{MARKUP}.mp4" in page.inner_text("#files")
        assert page.locator("#events .badge").first.inner_text() == ZONE
        damaged = page.locator("#files .row", has_text="cut.mkv")
        unread, bar = (damaged.locator(part).bounding_box() for part in ("path.unread", "svg"))
        assert unread["width"] == pytest.approx(bar["width"] / 2, rel=0.05)
        assert "failed" in page.locator("#files .row", has_text="empty.mp4").inner_text()
        assert page.locator("#days b").all_inner_texts() == ["Wed 2024-05-01", "Thu 2024-05-02"]


def test_time_outside_start_and_end_is_not_shown_as_unread(directory, tmp_path):
    unstill.scan(directory / "in" / "phone.mov", tmp_path, end=3, clips=False)
    with open_page(tmp_path / "index.html") as page:
        assert "in 3.0 s scanned, of 6.0 s" in page.inner_text("#files")
        assert page.get_attribute("#files path.unread", "d") == ""


def test_filters_and_every_clip_plays(directory):
    with open_page(directory / "out" / "index.html") as page:
        page.click("#events .event")
        for n in range(4):
            page.wait_for_function("findElement('video').played.length && findElement('video').videoWidth === 128")
            page.click("[name=next]" if n < 3 else "[name=close]")
        page.fill("[name=min_length]", "1.5")
        assert page.locator("#events .event").count() == 1
        page.select_option("[name=zone]", "sky")
        assert page.inner_text("#shown") == "0 of 4"


def test_zone_drawn_on_the_page_gives_settings_that_work(directory):
    with open_page(directory / "out" / "index.html") as page:
        for _ in range(2):
            page.click(".shape-list button")
        size = page.locator(".drawing").bounding_box()
        for x, y in (0.6, 0.1), (0.99, 0.1), (0.99, 0.9), (0.6, 0.9):
            page.click(".drawing", position={"x": x * size["width"], "y": y * size["height"]})
        page.fill("[name=title]", 'the "gate"')
        page.fill("[name=area]", "50")
        page.click("[name=add]")
        (directory / "zones.toml").write_text(page.input_value("[name=settings]"))
    out = run_command(
        "scan", directory / "in" / "phone.mov", "--config", directory / "zones.toml", "--format", "json"
    ).out
    (event,) = json.loads(out)["files"][0]["events"]
    assert event["zones"] == ['the "gate"']
    assert event["start"] == pytest.approx(3.2, abs=0.3)


@pytest.fixture(scope="module")
def large_report(tmp_path_factory):
    """Return a page with 100 hourly files of 50 events, which last 1 to 10 s."""

    def create_file(index):
        name = {0: "cam1", 1: "webcam1"}.get(index, index)
        result = unstill.FileResult(path=f"{name}.mp4", frames=9000, duration=3600, scanned=(0, 3600))
        result.clock = datetime(2024, 5, 1) + timedelta(hours=index)
        fields = {"box": (0, 0, 9, 9), "extent": (0, 0, 9, 9), "score": 1, "moment": 0}
        events = [unstill.Event(start=60 * k, end=60 * k + 1 + k % 10, **fields) for k in range(50)]
        result.events = [event.attach_to_file(result) for event in events]
        return result

    directory = tmp_path_factory.mktemp("large")
    write_scan_report(unstill.ScanResult(files=list(map(create_file, range(100)))), unstill.ScanSettings(), directory)
    return directory / "index.html"


def get_focused_text(page):
    return page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent")


def test_five_thousand_events_keep_the_page_small_and_paging_keeps_the_focus(large_report):
    with open_page(large_report, width=400) as page:
        assert page.inner_text("#shown") == "5000"
        assert page.evaluate("document.querySelectorAll('*').length") < 1000
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        page.fill("[name=min_length]", "10")
        page.click("#events nav button:last-child")
        assert page.inner_text("#events nav span") == "25\u201348 of 500"
        page.keyboard.press("Enter")
        assert (page.inner_text("#events nav span"), get_focused_text(page)) == ("49\u201372 of 500", "Next page")


def test_clicking_a_file_selects_only_that_file_and_keeps_the_focus(large_report):
    with open_page(large_report) as page:
        page.get_by_role("button", name="cam1.mp4", exact=True).click()
        assert (page.inner_text("#shown"), get_focused_text(page)) == ("50 of 5000", "cam1.mp4")
        page.fill("[name=file]", "cam1")
        assert page.inner_text("#shown") == "100 of 5000"


def test_back_restores_the_filters_and_the_filtered_list(large_report):
    with open_page(large_report) as page:
        page.fill("[name=min_length]", "10")
        page.fill("[name=since]", "2024-05-02T00:00")
        page.fill("[name=until]", "2024-05-02T02:00")
        page.goto(large_report.with_name("events.json").as_uri())
        page.go_back()
        assert (page.input_value("[name=min_length]"), page.inner_text("#shown")) == ("10", "10 of 5000")


def test_filtered_motion_is_not_shown_as_quiet(large_report):
    with open_page(large_report) as page:
        page.fill("[name=min_length]", "11")
        for section, expected_count in ("#files", 50), ("#days", 1200):
            row = page.locator(f"{section} .row").first
            assert f"0 of {expected_count:,} events" in row.inner_text()
            assert row.locator("path.filtered").get_attribute("d").count("M") == expected_count
        assert page.is_visible("#filtered-legend")


def test_player_starts_at_the_motion_and_space_pauses_it(tmp_path):
    source = write_crossing_video(tmp_path / "a.mp4", 30, (20, 22), g=300, sc_threshold=0)
    assert unstill.scan(source, tmp_path / "out", after=8).events[0].clip_start == 0
    with open_page(tmp_path / "out" / "index.html") as page:
        page.locator("video").evaluate(
            "(video) => { video.onplaying = () => { window.firstTime ??= video.currentTime; }; }"
        )
        page.click("#events .event")
        page.wait_for_function("window.firstTime !== undefined")
        assert page.evaluate("window.firstTime") == pytest.approx(19.1, abs=0.5)
        page.keyboard.press("Space")
        assert page.evaluate("[findElement('#player').open, findElement('video').paused]") == [True, True]
        page.keyboard.press("Escape")
        page.wait_for_function("document.activeElement.className === 'event'")


@pytest.mark.parametrize(("width", "height"), [(320, 568), (568, 320)])
def test_player_fits_a_small_screen(directory, width, height):
    with open_page(directory / "out" / "index.html") as page:
        page.set_viewport_size({"width": width, "height": height})
        page.click("#events .event")
        page.wait_for_function("findElement('video').videoWidth")
        for selector in "video", "[name=close]", "[name=previous]", "[name=next]", "#player a":
            box = page.locator(selector).bounding_box()
            assert 0 <= box["x"] <= box["x"] + box["width"] <= width
            assert 0 <= box["y"] <= box["y"] + box["height"] <= height
        assert page.locator("video").bounding_box()["height"] > 150
        assert page.locator("#player").evaluate("(dialog) => dialog.scrollWidth <= dialog.clientWidth")


def test_zone_of_a_larger_video_does_not_cover_the_form(tmp_path):
    write_crossing_video(tmp_path / "in" / "large.mp4", 1, size=(240, 320))
    write_crossing_video(tmp_path / "in" / "small.mp4", 1)
    unstill.scan(tmp_path / "in", tmp_path / "out")
    with open_page(tmp_path / "out" / "index.html") as page:
        page.fill("[name=points]", "0,0 320,240")
        page.click("[name=add]")
        page.select_option("[name=scene]", label="small.mp4")
        page.click("[name=title]", timeout=5000)  # fails if another element would receive the click
        assert page.evaluate("document.activeElement.name") == "title"


def test_labels_filter_the_events_and_the_gallery_and_earlier_runs_can_be_shown(tmp_path, colour_detector):  # noqa: F811
    unstill.scan(write_crossing_video(tmp_path / "old.mp4", 4, (1, 3)), tmp_path / "out")
    unstill.scan(write_visits(tmp_path / "a.mp4"), tmp_path / "out", detect=True)
    with open_page(tmp_path / "out" / "index.html") as page:
        assert page.locator("#objects b").all_inner_texts() == ["person", "animal"]
        assert count_broken_images(page) == page.locator("#player img").count()
        page.check("[name=archived]")
        page.select_option("[name=label]", "animal")
        assert page.inner_text("#shown") == "1 of 3"
        assert page.locator("#events .badge, #objects b").all_inner_texts() == ["animal", "animal"]
