"""A real browser for the tests of our pages. Tests that use it are marked slow."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@contextmanager
def open_page(path, *, look="light", width=1280):
    """Yield a Playwright page that shows a file or a URL. Script errors and requests to other hosts fail the test."""
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        pytest.skip("No Chromium is on PATH.")
    from playwright.sync_api import sync_playwright

    errors = []

    def reject_request(route):
        errors.append(f"The page asked for {route.request.url}")
        route.abort()

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        page = browser.new_page(color_scheme=look, viewport={"width": width, "height": 900})
        page.on("pageerror", lambda error: errors.append(str(error)))
        page_url = path if str(path).startswith("http:") else Path(path).resolve().as_uri()
        page.route(lambda url: url.startswith(("http:", "https:")) and not url.startswith(page_url), reject_request)
        page.goto(page_url)
        yield page
    assert not errors


def count_broken_images(page):
    """How many of the page's images the browser cannot decode."""
    return page.evaluate(
        """async () => {
            const loads = [...document.images].map((image) => { image.loading = "eager"; return image.decode(); });
            return (await Promise.allSettled(loads)).filter((load) => load.status === "rejected").length;
        }"""
    )
