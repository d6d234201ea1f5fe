import datetime as dt
import time

import pytest
from playwright.sync_api import expect

from tests.browser import open_page
from tests.scan.scenes import write_crossing_video
from tests.scan.servers import wait_until
from tests.service.cameras import PASSWORD, TOKEN, run_http_camera, run_service
from tests.service.pages import open_logged_in_page
from tests.service.storage import DAY, add_event, open_storage

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)

MARKUP = "<img src=x onerror=document.title=1>"
IS_PLAYING = "() => { const video = document.querySelector('video'); return video.videoWidth && video.currentTime; }"


def wait_for_script(page, script):
    """Playwright's own `wait_for_function` uses eval, which the page's security policy forbids."""
    wait_until(lambda: page.evaluate(script))


def test_page_updates_itself_and_plays_stars_and_draws(tmp_path):
    with (
        run_http_camera(3) as camera,
        run_service(tmp_path, {MARKUP: camera}) as client,
        open_logged_in_page(client) as page,
    ):
        expect(page.locator(".camera h3")).to_have_text(f"{MARKUP}online")
        wait_for_script(page, "() => document.querySelector('.camera img').naturalWidth === 128")

        page.click(".camera > button")
        bounds = page.locator("#zones .drawing").element_handle()
        bounds.wait_for_element_state("visible")
        size = bounds.bounding_box()
        for x, y in (0.5, 0.125), (0.875, 0.875):
            bounds.click(position={"x": x * size["width"], "y": y * size["height"]})
        page.fill("#zones [name=title]", MARKUP)
        page.click("#zones [name=add]")
        expect(page.locator("#zones [role=status]")).to_contain_text("Saved.")
        (zone,) = client.get_json(f"api/cameras/{client.get_camera_health()['id']}/zones")["zones"]
        assert zone == {"name": MARKUP, "polygon": [[64, 12], [112, 84]]}
        page.click("#zones [name=close]")

        client.wait_for_frames()
        camera.add_visit()
        expect(page.locator("#events .event .badge")).to_have_text(MARKUP)
        expect(page.locator("#events .event")).not_to_contain_text("Recording")
        page.click("#events .event")
        wait_for_script(page, IS_PLAYING)
        page.click("#player .star")
        page.click("#player [name=close]")
        expect(page.locator("#events .star")).to_have_attribute("aria-pressed", "true")
        assert client.get_json("api/events")["events"][0]["starred"]

        camera.is_available = False
        expect(page.locator(".camera .badge")).to_have_text("offline")
        assert PASSWORD not in page.content()
        assert page.title() == "Cameras · unstill"
        page.click("#logout")
        expect(page.locator("[name=token]")).to_be_visible()


def test_history_is_filtered_and_paged_on_a_phone_and_a_link_plays_any_codec(tmp_path):
    old_time, clip = time.time() - 20 * DAY, write_crossing_video(tmp_path / "a.mp4", 3, codec="mpeg4").read_bytes()
    with open_storage(tmp_path) as storage:
        add_event(storage, old_time, "yard", labels=("animal",), clip=clip)
        for index in range(30):
            add_event(storage, time.time() - index, zones=("step",) * (index < 3), labels=("person",))
    with (
        run_http_camera(1) as camera,
        run_service(tmp_path, {"door": camera}) as client,
        open_page(client.url, width=375) as page,
    ):
        page.fill("[name=token]", "wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_be_visible()
        page.goto(f"{client.url}?from-terminal#token={TOKEN}")
        cards = page.locator("#events .event")
        expect(cards).to_have_count(24)
        assert page.evaluate("() => document.documentElement.scrollWidth") == 375
        assert TOKEN not in page.url
        page.click("#events nav button:has-text('Older')")
        expect(cards).to_have_count(7)
        for name, value, expected_count in [("zone", "step", 3), ("label", "animal", 1), ("camera", "yard", 1)]:
            page.select_option(f"#filters [name={name}]", value)
            expect(cards).to_have_count(expected_count)
            page.select_option(f"#filters [name={name}]", "")
            expect(cards).to_have_count(24)
        page.fill("[name=date]", f"{dt.date.fromtimestamp(old_time)}")
        expect(cards).to_have_count(1)
        expect(page.locator("#days .row").first).to_contain_text("1 event")
        page.locator("#days .timeline").first.click()
        expect(page.locator("#player h3")).to_contain_text("yard")
        page.click("#player [name=close]")
        page.goto(f"{client.url}#event=1")
        wait_for_script(page, IS_PLAYING)
