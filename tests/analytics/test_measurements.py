import numpy as np
import pytest

from tests.analytics.trajectories import concatenate_tracks, make_track
from unstill.analytics.measurements import measure_tracks
from unstill.analytics.options import MeasurementOptions
from unstill.analytics.trajectories import Trajectories
from unstill.tracking.dtypes import OCCLUDED
from unstill.tracking.tracks import Tracks
from unstill.tracking.zones import ZoneMap

CENTIMETRE_PER_2_PIXELS = "0,0 200,0 = 100 cm"


def measure(tracks, zones=(), span=(0, 60), labels=None, gaps=(), **options):
    zone_map = ZoneMap(zones, (), width=400, height=200)
    return measure_tracks(tracks, zone_map, MeasurementOptions.parse(**options), span, labels or {}, gaps)


def make_random_tracks(seed):
    rng = np.random.default_rng(seed)
    walks = [np.array((200, 100)) + rng.normal(0, 3, (length, 2)).cumsum(axis=0) for length in (1, 2, 3, 40, 90)]
    return [make_track(*walk.T, id=id, start=id, size=rng.uniform(15, 30)) for id, walk in enumerate(walks)]


def test_jitter_at_rest_adds_dwell_time_but_no_distance():
    rest = 110 + np.random.default_rng(0).uniform(-0.5, 0.5, 100)
    (track,) = measure(
        make_track([*range(10, 110, 10), *rest], 50), ["seat=105,0 200,100", "roof=0,0 200,10"]
    ).summaries
    assert track.distance == pytest.approx(100, abs=2)
    assert track.zones == pytest.approx({"seat": 9.95, "roof": 0})
    assert track.latencies == {"seat": pytest.approx(0.95), "roof": None}


def test_calibration_converts_distance_speed_and_positions():
    result = measure(make_track(range(20, 380, 4), 50), calibration=CENTIMETRE_PER_2_PIXELS, lines=["199,0 199,200"])
    assert (result.summaries[0].distance, result.summaries[0].speed) == pytest.approx((178, 20))
    assert result.crossings[0].speed == pytest.approx(20)
    assert {name: values[0] for name, values in result.compute_extra_columns().items()} == pytest.approx(
        {"x_cm": 10, "y_cm": 25, "speed_cm_per_s": 20}
    )


def test_crossing_speed_is_local_to_the_line():
    times = np.arange(40) / 10
    (crossing,) = measure(make_track(20 + 20 * times**2, 50), lines=["100,0 100,200"]).crossings
    assert (crossing.time, crossing.speed) == pytest.approx((2, 80))


def test_jitter_on_a_zone_boundary_is_one_entry():
    x = [50, 90, 101, 99, 102, 98, 103, 150, 60, 60, 150, 150]
    result = measure(make_track(x, 50, start=5), ["nest=100,0 200,100"], span=(2, 60))
    assert [visit[2:] for visit in result.visits] == [
        pytest.approx((5.15, 5.75, 0.4)),
        pytest.approx((5.95, 6.1, 0.15)),
    ]
    assert result.zone_summaries[0] == pytest.approx(("nest", 2, 1, 0.55, 3.15))


def test_visits_of_consecutive_tracks_are_separate():
    tracks = concatenate_tracks(*(make_track([150] * 11, 50, id=id) for id in (1, 2)))
    assert measure(tracks, ["nest=circle 150,50 30"]).zone_summaries[0] == pytest.approx(("nest", 2, 2, 2, 0))


def test_immobility_bouts_have_exact_bounds_and_a_minimum_length():
    x = np.cumsum([20] + [5] * 10 + [0] * 30 + [5] * 10 + [0] * 15 + [5] * 10 + [0] * 50)
    assert [bout[1:3] for bout in measure(make_track(x, 50)).bouts] == [(1, 4), (7.5, 12.5)]
    assert len(measure(make_track(x, 50), min_immobility=1).bouts) == 3


@pytest.mark.parametrize(("limit", "seconds"), [(4.9, 0), (5.1, 9.9)])
def test_immobility_speed_is_in_the_speed_unit(limit, seconds):
    options = {"calibration": CENTIMETRE_PER_2_PIXELS, "speed_unit": "mm/s", "immobility_speed": 10 * limit}
    assert measure(make_track(range(20, 120), 50), **options).summaries[0].immobile == pytest.approx(seconds)


def test_interval_counts_include_empty_intervals_and_missing_footage():
    crossings = {1: (6, [50, 150]), 2: (7, [50, 150]), 3: (31, [150, 50])}
    tracks = concatenate_tracks(*(make_track(x, 50, id=id, start=start) for id, (start, x) in crossings.items()))
    result = measure(tracks, lines=["100,0 100,200"], interval="10s", span=(5, 35), gaps=[(18, 23)])
    assert [count[1:6] for count in result.interval_counts] == [
        *(("left", 0, 5, 10, 5), ("right", 2, 5, 10, 5), ("left", 0, 10, 20, 8), ("right", 0, 10, 20, 8)),
        *(("left", 0, 20, 30, 7), ("right", 0, 20, 30, 7), ("left", 1, 30, 35, 5), ("right", 0, 30, 35, 5)),
    ]


def test_counts_and_speeds_are_split_by_label():
    tracks = concatenate_tracks(make_track([80, 120], 50), make_track([50, 150], 50, id=2))
    result = measure(tracks, lines=["gate=100,0 100,200"], labels={1: "person", 2: "vehicle"})
    assert result.counts == {"gate": {"left": 0, "right": 2}}
    speeds = {count.label: count.mean_speed for count in result.total_counts if count.count}
    assert speeds == pytest.approx({"person": 400, "vehicle": 1000})


def test_no_tracks_give_zero_counts():
    result = measure(Tracks(make_track([1], 1).rows[:0]), ["0,0 50,50"], lines=["a=9,0 9,90"], calibration="0,0 9,0=1m")
    assert (result.counts, result.zone_summaries[0][1:]) == ({"a": {"left": 0, "right": 0}}, (0, 0, 0, None))
    assert not result.occupancy.any()
    assert [len(column) for column in result.compute_extra_columns().values()] == [0, 0, 0]


@pytest.mark.parametrize("seed", range(5))
def test_dwell_and_occupancy_match_the_time_integral(seed):
    tracks = make_random_tracks(seed)
    result = measure(concatenate_tracks(*tracks), ["right=200,0 400,200"])
    dwell = [np.trapezoid((track.centres[:, 0] >= 200) * 1.0, track.rows["time"]) for track in tracks]
    assert [track.zones["right"] for track in result.summaries] == pytest.approx(dwell)
    assert result.occupancy[:, 80:].sum() == pytest.approx(sum(dwell))
    assert result.occupancy.sum() == pytest.approx(sum(track.duration for track in result.summaries))


@pytest.mark.parametrize("seed", range(5))
def test_kernels_match_numpy_references(seed):
    tracks, speeds, distances = make_random_tracks(seed), [], []
    for track in tracks:
        centres, indices, vertices = track.centres.astype(float), np.arange(len(track)), [0]
        for index in indices:
            if np.linalg.norm(centres[index] - centres[vertices[-1]]) >= 0.1 * np.median(track.sizes):
                vertices.append(index)
            times = track.rows["time"]
            window = (times >= times[index] - 0.5) & (times <= times[index] + 0.5)
            speeds.append(
                np.linalg.norm(np.polyfit(times[window], centres[window], 1)[0]) if len(track) > 1 else np.nan
            )
        distances.append(np.linalg.norm(np.diff(centres[[*vertices, -1]], axis=0), axis=1).sum())
    trajectories = Trajectories(concatenate_tracks(*reversed(tracks)), 400, 200)
    assert np.allclose(trajectories.speeds, speeds, equal_nan=True)
    assert np.allclose(trajectories.compute_distances()[0], distances)


def test_summary_reports_the_time_without_detections():
    track = make_track(range(20, 120, 2), 50)
    track.rows["state"][10:25] = OCCLUDED
    assert measure(track).summaries[0].interpolated == pytest.approx(1.5)
