import numpy as np
import pytest

from tests.tracking.scenes import assert_tracks_follow, get_walker_box, track_paths
from unstill.tracking.dtypes import VISIBLE

DURATION, FPS = 6, 25


def detect_paths(paths, score=0.99, is_person=True):
    """Return exact detections on every fifth frame."""
    return {
        index: np.reshape([(*box, score, is_person) for path in paths if (box := path(index / FPS))], (-1, 6))
        for index in range(0, DURATION * FPS, 5)
    }


def merge_detections(first, second):
    return {index: np.vstack([first[index], second[index]]) for index in first}


def get_single_box(time):
    return 20 + 40 * time, 20, 20, 40


def get_stationary_box(_time):
    return 200, 150, 20, 40


@pytest.mark.parametrize("score", [0.8, 0.999])
def test_detections_split_an_overlapping_pair_at_any_score_scale(score):
    paths = [
        get_single_box,
        lambda time: (280 - 40 * time, 190, 20, 40),
        lambda time: (20 + 40 * time, 100, 20, 40),
        lambda time: (28 + 40 * time, 104, 20, 40),
    ]
    assert len(track_paths(paths, DURATION)) == 3
    assert_tracks_follow(track_paths(paths, DURATION, detections=detect_paths(paths, score)), paths, 4)


def test_a_person_who_never_moves_is_added():
    paths = [get_single_box, get_stationary_box]
    tracks = track_paths(paths[:1], DURATION, detections=detect_paths(paths))
    assert_tracks_follow(tracks, paths, 1)
    assert all((track.rows["state"] == VISIBLE).all() for track in tracks)


def test_a_person_is_found_in_a_recording_without_foreground():
    tracks = track_paths([], DURATION, detections=detect_paths([get_stationary_box]))
    assert_tracks_follow(tracks, [get_stationary_box], 1)


@pytest.mark.parametrize("options", [{"is_person": False}, {"score": 0.9}])
def test_a_parked_vehicle_or_a_doubtful_stationary_person_is_not_added(options):
    detections = merge_detections(detect_paths([get_single_box]), detect_paths([get_stationary_box], **options))
    assert_tracks_follow(track_paths([get_single_box], DURATION, detections=detections), [get_single_box], 1)


def test_a_detection_completes_a_partial_mask():
    detections = detect_paths([get_single_box])
    (track,) = track_paths([get_single_box], DURATION, detections=detections, occluder=np.s_[44:])
    assert np.allclose(track.rows["height"][:140], 40, atol=2)


def test_masks_carry_a_track_where_the_detector_misses_it():
    detections = detect_paths([lambda time: get_walker_box(time) if 1 < time < 3 or 3.8 < time < 5.8 else None])
    (track,) = tracks = track_paths([get_walker_box], DURATION, detections=detections)
    assert_tracks_follow(tracks, [get_walker_box], 1.5)
    assert (track.rows["frame"][0], track.rows["frame"][-1]) == (2, 149)


def test_a_detector_that_misses_the_moving_objects_is_ignored():
    (expected,) = track_paths([get_single_box], DURATION)
    (track,) = track_paths([get_single_box], DURATION, detections=detect_paths([get_stationary_box]))
    assert np.array_equal(track.xywh, expected.xywh)
