import pickle

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from tests.tracking.scenes import draw_boxes, generate_frames, get_walker_box
from unstill.core.errors import UsageError
from unstill.tracking.dtypes import BLOB, PAIR, TRACK, VISIBLE
from unstill.tracking.tracker import Tracker


def run_tracker(paths, duration, fps=25, **options):
    tracker = Tracker()
    frames = generate_frames(paths, duration, fps, **options)
    return np.concatenate([tracker.update(mask, image, time=time).rows for time, mask, image in frames])


def find_ids_on_path(rows, path):
    """Return the IDs of the visible rows that lie on `path`."""
    ids = set()
    for time in np.unique(rows["time"]):
        frame_rows, box = rows[(rows["time"] == time) & (rows["state"] == VISIBLE)], path(time)
        if box is not None and len(frame_rows):
            distances = np.hypot(frame_rows["x"] - box[0], frame_rows["y"] - box[1])
            if distances.min() < 3:
                ids.add(int(frame_rows["id"][distances.argmin()]))
    return ids


def assert_one_id_per_path(rows, paths):
    path_ids = [find_ids_on_path(rows, path) for path in paths]
    assert all(len(ids) == 1 for ids in path_ids), path_ids
    assert len(set.union(*path_ids)) == len(set(rows["id"])) == len(paths)


@pytest.mark.parametrize("fps", [2, 5, 25, 60])
def test_objects_that_cross_keep_their_ids_at_any_frame_rate(fps):
    paths = [get_walker_box, lambda time: (320 - 45 * time, 104, 20, 40)]
    assert_one_id_per_path(run_tracker(paths, 7, fps), paths)


def test_objects_that_meet_and_turn_back_are_distinguished_by_colour():
    paths = [lambda time: (150 - 40 * abs(time - 3), 100, 20, 40), lambda time: (152 + 40 * abs(time - 3), 100, 20, 40)]
    assert_one_id_per_path(run_tracker(paths, 6), paths)


@pytest.mark.parametrize("width", [4, 60])
def test_an_object_keeps_its_identity_behind_a_post_or_a_wall(width):
    assert set(run_tracker([get_walker_box], 7, occluder=np.s_[:, 150 : 150 + width])["id"]) == {1}


def test_an_object_that_stops_keeps_its_track():
    rows = run_tracker([lambda time: get_walker_box(min(time, 2) + max(time - 30, 0))], 33, fps=5)
    assert set(rows["id"]) == {1}
    assert len(rows) >= 33 * 5 - 4


def test_an_erratic_object_keeps_its_track():
    def get_mouse_box(time):
        return np.interp(time, [1, 1.4, 2, 2.3, 2.6], [30, 200, 200, 80, 250]), 100 + 60 * np.sin(3 * time), 24, 16

    assert set(run_tracker([get_mouse_box], 4, fps=30)["id"]) == {1}


def test_one_corrupt_mask_does_not_lose_an_object():
    assert set(
        run_tracker([get_walker_box, lambda time: (0, 90, 200, 60) if round(25 * time) == 75 else None], 7)["id"]
    ) == {1}


def test_an_object_that_vanished_is_not_continued_by_the_next_one():
    paths = [
        lambda time: get_walker_box(time) if time < 3 else None,
        lambda time: get_walker_box(time - 0.8) if time > 3.5 else None,
    ]
    assert_one_id_per_path(run_tracker(paths, 6), paths)


@pytest.mark.parametrize(("width", "height", "step"), [(3, 3, 6), (40, 20, 80)])
def test_a_track_starts_from_blobs_that_do_not_overlap(width, height, step):
    tracker = Tracker(min_area=4, fps=10)
    for index in range(3):
        tracks = tracker.update(draw_boxes([(10 + step * index, 50, width, height)])[0])
    assert tracks.xywh.tolist() == [[10 + 2 * step, 50, width, height]]
    assert tracker.earlier.rows[["frame", "id", "x"]].tolist() == [(0, 1, 10), (1, 1, 10 + step)]


def test_results_are_in_source_pixels_when_the_mask_is_reduced():
    tracker = Tracker(size=(1280, 960))
    for index in range(10):
        tracks = tracker.update(draw_boxes([(10 + 2 * index, 50, 20, 40)])[0])
    (row,) = tracks
    assert (row.x, row.y, row.width, row.height, row.area) == (112, 200, 80, 160, 12800)
    assert (row.hits, row.first_time, row.displacement) == (10, 0, 72)
    assert row.vx == pytest.approx(200, rel=0.05)


def test_noise_starts_no_long_track_and_memory_is_constant():
    tracker, rng, sizes, max_hits = Tracker(min_area=1), np.random.default_rng(0), [], 0
    for index in range(600):
        tracker.update(draw_boxes([(x, y, 1, 8) for x, y in rng.integers(0, (320, 240), (100, 2))])[0])
        max_hits = max(max_hits, tracker.alive.rows["hits"].max(initial=0))
        if index % 200 == 199:
            sizes.append(len(pickle.dumps(tracker)))
    assert max_hits < 12
    assert sizes[-1] < 1.2 * sizes[0]


def test_the_auction_finds_the_best_assignment():
    from unstill.tracking.matching_kernel import run_auction

    rng = np.random.default_rng(1)
    for _ in range(200):
        track_count, blob_count = rng.integers(1, 8, 2)
        scores = rng.random((track_count, blob_count)) * (rng.random((track_count, blob_count)) < 0.6)
        tracks, blobs, pairs = np.zeros(track_count, TRACK), np.zeros(blob_count, BLOB), np.zeros(scores.size, PAIR)
        tracks["id"], tracks["hits"], blobs["owner"] = 1, 3, -1
        tracks["pair_start"] = np.arange(track_count) * blob_count
        tracks["pair_stop"] = tracks["pair_start"] + blob_count
        pairs["blob"], pairs["score"] = np.tile(np.arange(blob_count), track_count), scores.ravel()
        run_auction(tracks, blobs, pairs, True)
        matches = [(index, blob) for index, blob in enumerate(tracks["blob"]) if blob >= 0]
        assert len({blob for _, blob in matches}) == len(matches)
        optimum = scores[linear_sum_assignment(scores, maximize=True)].sum()
        assert sum(scores[pair] for pair in matches) == pytest.approx(
            optimum, abs=track_count * 1e-3
        )  # a least bid ids


@pytest.mark.parametrize("options", [{"min_area": -1}, {"patience": float("nan")}, {"fps": 0}])
def test_an_invalid_parameter_is_named_in_the_error(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        Tracker(**options)
