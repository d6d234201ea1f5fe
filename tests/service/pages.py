"""The service's page in Chromium."""

from contextlib import contextmanager

from tests.browser import open_page
from tests.service.cameras import TOKEN


@contextmanager
def open_logged_in_page(client, **options):
    """Yield the page after logging in through its form."""
    with open_page(client.url, **options) as page:
        page.fill("[name=token]", TOKEN)
        page.keyboard.press("Enter")
        page.wait_for_selector(".camera")
        yield page
