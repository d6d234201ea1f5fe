import pytest

import unstill


@pytest.fixture(autouse=True)
def default_threads():
    yield
    unstill.set_threads()
