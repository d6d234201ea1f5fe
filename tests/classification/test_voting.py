import numpy as np
import pytest

import unstill
from tests.classification.fake_detector import create_detections
from unstill.classification.labels import parse_labels
from unstill.classification.voting import NO_VOTE, Vote, combine_votes, is_monochrome, match_detections

BOX = np.array([100, 100, 40, 30], np.float32)


@pytest.mark.parametrize(
    ("rows", "expected_detail"),
    [
        pytest.param([], None, id="no detections"),
        pytest.param([("car", 0.99, 40, 60, 200, 90)], None, id="parked car behind an undetected object"),
        pytest.param([("car", 0.99, 40, 60, 200, 90), ("cat", 0.6, 102, 101, 36, 28)], "cat", id="cat before a car"),
        pytest.param([("car", 0.99, 110, 105, 9, 6), ("cat", 0.6, 102, 101, 36, 28)], "cat", id="distant car"),
        pytest.param([("person", 0.9, 112, 104, 8, 8), ("bus", 0.8, 100, 100, 40, 30)], "bus", id="driver"),
        pytest.param([("person", 0.9, 110, 95, 20, 30), ("bicycle", 1, 100, 105, 40, 25)], "person", id="cyclist"),
        pytest.param([("person", 0.9, 100 + 14 * n, 100, 10, 30) for n in range(3)], "person", id="group"),
        pytest.param([("person", 0.99, 135, 60, 40, 100)], None, id="bystander"),
    ],
)
def test_only_detections_that_explain_the_moving_box_count(rows, expected_detail):
    assert match_detections(create_detections(*rows), BOX).detail == expected_detail


def test_classes_of_one_label_vote_together():
    votes = [Vote("animal", "dog", 0.5), Vote("animal", "sheep", 0.9), Vote("animal", "dog", 0.7)]
    assert combine_votes(votes) == ("animal", "dog", 0.7)


def test_one_confident_view_of_three_is_unknown():
    assert combine_votes([Vote("person", "person", 0.99), NO_VOTE, Vote("unknown", "bench", 0.9)]) == NO_VOTE


def test_monochrome_video_needs_every_view_to_agree():
    person = Vote("person", "person", 0.95)
    assert combine_votes([person, person, NO_VOTE]).label == "person"
    assert combine_votes([person, person, NO_VOTE], is_strict=True).label == "unknown"
    assert combine_votes([person] * 3, is_strict=True).label == "person"


@pytest.mark.parametrize("tint", [(1, 1, 1), (1, 0.88, 1.02)])
def test_grey_and_tinted_images_are_monochrome(tint):
    rng = np.random.default_rng(0)
    grey = rng.uniform(20, 230, (64, 64, 1)) * tint + rng.normal(0, 1, (64, 64, 3))
    assert is_monochrome(grey.astype(np.uint8))
    grey[20:40, 20:40] = (200, 60, 40)
    assert not is_monochrome(grey.astype(np.uint8))


@pytest.mark.parametrize("text", ["person,animal", " Animals; PEOPLE ", ["animal", "person,person"]])
def test_labels_are_parsed_as_users_type_them(text):
    assert parse_labels(text) == ("person", "animal")


def test_a_detector_class_is_refused_with_its_label():
    with pytest.raises(unstill.UsageError, match="'dog' is labelled 'animal'"):
        parse_labels("dog")
