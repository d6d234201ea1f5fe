import numpy as np
import pytest

from tests.tracking.scenes import COLOURS, assert_tracks_follow, get_walker_box, track_paths
from unstill.tracking.dtypes import MERGED, OCCLUDED


def test_a_single_object_has_its_true_box_and_velocity_from_border_to_border():
    (track,) = tracks = track_paths([get_walker_box], 7)
    assert track.rows["frame"].tolist() == list(range(2, 169))  # all but the frames with a 2-pixel part of it
    assert_tracks_follow(tracks, [get_walker_box], 0.6)
    assert np.allclose(track.rows["vx"], 50, atol=1.5)


def test_a_track_is_linked_and_interpolated_across_an_occlusion_longer_than_the_timeout():
    (track,) = track_paths([get_walker_box], 7, occluder=np.s_[:, 100:240])
    assert (np.diff(track.rows["frame"]) == 1).all()
    assert np.count_nonzero(track.rows["state"] == OCCLUDED) > 50
    assert np.allclose(track.xywh[track.rows["frame"] == 90], get_walker_box(90 / 25), atol=5)


def test_an_object_of_another_colour_does_not_continue_a_track():
    paths = [
        lambda time: get_walker_box(time) if time < 3.4 else None,
        lambda time: get_walker_box(time) if time >= 3.4 else None,
    ]
    assert len(track_paths(paths, 7, occluder=np.s_[:, 100:240])) == 2


@pytest.mark.parametrize("fps", [5, 30])
@pytest.mark.parametrize("colours", [COLOURS, COLOURS[:1]])
def test_objects_keep_their_own_boxes_while_they_cross(fps, colours):
    paths = [get_walker_box, lambda time: (320 - 45 * time, 110, 24, 44)]
    assert_tracks_follow(track_paths(paths, 6, fps, colours=colours), paths, 4)


def test_objects_that_meet_and_turn_back_are_distinguished_by_colour():
    paths = [lambda time: (146 - 40 * abs(time - 3), 100, 20, 40), lambda time: (156 + 40 * abs(time - 3), 100, 20, 40)]
    assert_tracks_follow(track_paths(paths, 6), paths, 8)


def test_objects_that_enter_as_one_blob_are_tracked_from_the_start():
    paths = [get_walker_box, lambda time: (50 * time - 20, 140 + 20 * max(time - 3, 0), 20, 40)]
    tracks = track_paths(paths, 6)
    assert_tracks_follow(tracks, paths, 8)
    assert max(track.rows["time"][0] for track in tracks) < 0.4


def create_reference_paths():
    """Two single objects, from which the expected size is learned."""
    return [lambda time: (50 * time - 20, 10, 20, 40), lambda time: (320 - 50 * time, 190, 20, 40)]


def test_a_pair_that_never_separates_is_split_by_the_expected_size():
    paths = [
        *create_reference_paths(),
        lambda time: (20 + 40 * time, 100, 20, 40),
        lambda time: (39 + 40 * time, 100, 20, 40),
    ]
    tracks = track_paths(paths, 6)
    assert_tracks_follow(tracks, paths, 3)
    assert sum((track.rows["state"] == MERGED).all() for track in tracks) == 2


@pytest.mark.parametrize("size", [(100, 40), (45, 80)])
def test_a_single_large_object_is_not_split(size):
    paths = [*create_reference_paths(), lambda time: (20 + 25 * time, 80, *size)]
    assert_tracks_follow(track_paths(paths, 6), paths, 3)


def test_fragments_are_joined_by_the_expected_size():
    paths = [*create_reference_paths(), lambda time: (20 + 40 * time, 100, 20, 40)]
    assert_tracks_follow(track_paths(paths, 6, occluder=np.s_[122:128]), paths, 3)


def test_a_small_object_beside_a_large_one_keeps_its_track():
    paths = [
        *create_reference_paths(),
        lambda time: (60 + 25 * time, 70, 100, 100),
        lambda time: (30 + 25 * time, 130, 20, 40),
    ]
    assert_tracks_follow(track_paths(paths, 6), paths, 3)


def test_an_object_that_leaves_is_not_continued_by_one_that_enters_there():
    paths = [lambda time: (200 + 100 * time, 100, 60, 30), lambda time: (320 - 100 * (time - 1.2), 100, 60, 30)]
    assert [np.sign(track.rows["vx"].mean()) for track in track_paths(paths, 3, colours=COLOURS[:1])] == [1, -1]


def create_road_path(lane_offset, start_depth, speed):
    """A vehicle at a constant ground speed, seen in perspective until it is too far to segment."""

    def get_box(time):
        depth = start_depth + speed * time
        return (160 + (lane_offset - 25) / depth, 20 + 170 / depth, 50 / depth, 40 / depth) if 1 <= depth <= 6 else None

    return get_box


def test_a_departing_vehicle_is_not_linked_to_an_oncoming_one():
    paths = [create_road_path(-35, 1, 2), create_road_path(35, 12.5, -2)]
    tracks = track_paths(paths, 5.7, colours=COLOURS[:1])
    assert [np.sign(track.rows["vy"].mean()) for track in tracks] == [-1, 1]


def test_smoothing_is_not_biased_by_perspective():
    path = create_road_path(35, 6, -1.5)
    assert_tracks_follow(track_paths([path], 3.3), [path], 4)


def test_a_fading_ghost_and_flicker_are_rejected_but_a_stationary_object_is_not():
    rng = np.random.default_rng(0)

    def get_ghost_box(time):
        return (30, 30, 20 - 6 * time, 40 - 12 * time) if time < 3 else None

    def get_flicker_box(_):
        return *rng.integers((250, 30), (256, 36)), *rng.integers(5, 20, 2)

    (track,) = track_paths([get_ghost_box, get_flicker_box, lambda _: (100, 150, 30, 30)], 12, fps=10)
    assert np.allclose(track.xywh, (100, 150, 30, 30), atol=0.01)


def get_circling_box(time):
    return 150 + 80 * np.cos(1.5 * time), 110 + 80 * np.sin(1.5 * time), 20, 20


def test_an_object_that_stays_in_one_area_is_linked_across_a_long_dropout():
    (track,) = track_paths([lambda time: None if 20 < time < 28 else get_circling_box(time)], 48, fps=10)
    assert len(track) == 480


def test_a_pair_in_long_contact_moves_with_its_blob():
    def create_path(side):
        def get_box(time):
            x, y, width, height = get_circling_box(np.clip(time, 2, 42) / 4)
            return x + side * (9 + 20 * max(2 - time, time - 42, 0)), y, width, height

        return get_box

    paths = [create_path(-1), create_path(1)]
    assert_tracks_follow(track_paths(paths, 44, fps=10), paths, 5)


def test_object_count_spans_the_recording_and_discards_other_tracks():
    paths = [
        lambda time: get_circling_box(time) if 2 < time < 8 or 20 < time < 28 else None,
        lambda time: (20 + 3 * time, 210, 20, 20),
        lambda time: (20 + 30 * (time - 4), 5, 12, 12) if 4 < time < 6 else None,
    ]
    tracks = sorted(track_paths(paths, 30, fps=10, object_count=2), key=lambda track: track.rows["y"].mean())
    assert [track.rows["frame"].tolist() for track in tracks] == [list(range(300))] * 2
    assert np.allclose(tracks[0].xywh[[50, 250]], [get_circling_box(5), get_circling_box(25)], atol=3)
    assert_tracks_follow(tracks[1:], paths[1:2], 2)


def test_object_count_divides_a_blob_that_never_separates():
    paths = [lambda time: (20 + 40 * time, 100, 20, 20), lambda time: (40 + 40 * time, 100, 20, 20)]
    assert_tracks_follow(track_paths(paths, 6, object_count=2), paths, 2)


@pytest.mark.parametrize("seed", range(12))
def test_random_scenes_give_contiguous_tracks_with_boxes_in_the_frame(seed):
    rng = np.random.default_rng(seed)

    def create_path(start, velocity, size):
        return lambda time: (*(start + velocity * time), *(size + rng.normal(0, 2, 2))) if rng.random() < 0.9 else None

    paths = [create_path(rng.uniform(-40, 300, 2), rng.normal(0, 60, 2), rng.uniform(6, 90, 2)) for _ in range(14)]
    object_count = [None, None, 1 + seed][seed % 3]
    tracks = track_paths(paths, 6, fps=rng.choice([2, 8, 20]), object_count=object_count)
    assert [track.ids[0] for track in tracks] == list(range(1, (object_count or len(tracks)) + 1))
    for track in tracks:
        assert (np.diff(track.rows["frame"]) == 1).all()
        assert ((track.xyxy >= 0) & (track.xyxy <= (320.01, 240.01, 320.01, 240.01))).all()
        assert (track.xywh[:, 2:] > 0).all()
        assert np.isfinite(track.rows["vx"]).all()


def test_the_smoother_matches_dense_least_squares():
    from unstill.tracking.refinement.smoothing_kernel import smooth_axis

    rng, count = np.random.default_rng(0), 12
    times, terms = np.cumsum(rng.uniform(0.5, 1.5, count)), rng.uniform(0.1, 2, (9, count)).astype(np.float32)
    terms[[2, 4]] += 10
    centre, size = np.hsplit(np.eye(2 * count), 2)[0].T, np.hsplit(np.eye(2 * count), 2)[1].T
    intervals = np.diff(times)[:, None]
    centre_rate, size_rate = np.diff(centre, axis=0) / intervals, np.diff(size, axis=0) / intervals
    spans = (intervals[1:] + intervals[:-1]) / 2
    residuals = [
        (centre - size / 2, terms[0], terms[1]),
        (centre + size / 2, terms[2], terms[3]),
        (size, terms[4], terms[5]),
        (np.diff(centre_rate, axis=0) / spans, 0, terms[6, 1:-1]),
        (np.diff(size_rate, axis=0) / spans, 0, terms[7, 1:-1]),
        (size_rate, 0, terms[8, :-1]),
    ]
    matrix = np.vstack([rows * np.sqrt(weights)[:, None] for rows, _, weights in residuals])
    solution = np.linalg.lstsq(matrix, np.hstack([targets * np.sqrt(weights) for _, targets, weights in residuals]))[0]
    edges = np.empty((count, 4), np.float32)[:, ::2]
    smooth_axis(np.array([0, count]), times, terms, np.empty((2 * count + 4, 6)), edges)
    assert np.allclose(edges.T, [(centre - size / 2) @ solution, (centre + size / 2) @ solution], atol=1e-3)
