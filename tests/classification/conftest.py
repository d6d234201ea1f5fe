import pytest

from tests.classification.fake_detector import ColourDetector
from unstill.classification import object_detector


@pytest.fixture
def colour_detector(monkeypatch):
    detector = ColourDetector()
    monkeypatch.setattr(object_detector, "_LIBRARIES", ())
    monkeypatch.setattr(object_detector, "_load_detector_once", lambda _name: detector)
    return detector
