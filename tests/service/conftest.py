import pytest

from tests.classification.conftest import colour_detector as colour_detector
from tests.service.receivers import run_webhook_receiver


@pytest.fixture
def receiver():
    with run_webhook_receiver() as receiver:
        yield receiver
