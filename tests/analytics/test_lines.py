import numpy as np
import pytest

from tests.analytics.trajectories import concatenate_tracks, make_track
from unstill.analytics.lines import Line, LineCounter, find_crossings, parse_lines
from unstill.core.errors import UsageError
from unstill.tracking.tracks import Tracks


def list_crossings(line, tracks):
    return [(crossing.direction, round(crossing.time, 3)) for crossing in find_crossings(Line.parse(line), tracks)[0]]


@pytest.mark.parametrize("line", ["100,0 100,200", "100,200 100,0"])
def test_direction_does_not_depend_on_endpoint_order(line):
    assert list_crossings(line, make_track([60, 90, 130, 120, 80], 50)) == [("right", 0.125), ("left", 0.35)]


def test_horizontal_line_counts_up_and_down():
    assert list_crossings("0,100 200,100", make_track(50, [0, 200, 0])) == [("down", 0.05), ("up", 0.15)]


def test_jitter_on_the_line_counts_once():
    assert len(list_crossings("100,0 100,200", make_track([60, 99, 101, 100, 98, 102, 99, 140], 50))) == 1


def test_passing_beyond_an_endpoint_does_not_count():
    assert not list_crossings("100,0 100,200", make_track([60, 140], 220))


def test_consecutive_tracks_on_opposite_sides_do_not_count():
    tracks = concatenate_tracks(make_track([10, 20], 50), make_track([150, 160], 50, id=2))
    assert not list_crossings("100,0 100,200", tracks)


@pytest.mark.parametrize("seed", range(5))
def test_incremental_counter_matches_batch_on_random_walks(seed):
    rng, line = np.random.default_rng(seed), Line.parse("gate=100,70 110,130")
    walks = 100 + rng.normal(0, 4, (8, 2, 200)).cumsum(axis=2)
    walks[:, 0, -1] = 0  # the batch function also accepts a final position within the hysteresis
    tracks = concatenate_tracks(*(make_track(*walk, id=id) for id, walk in enumerate(walks)))
    counter = LineCounter([line])
    actual = [c for frame in range(200) for c in counter.update(Tracks(tracks.rows[tracks.rows["frame"] == frame]))]
    expected = find_crossings(line, tracks)[0]
    assert sum(counter.counts["gate"].values()) == len(expected) > 0
    assert {(c.id, c.direction, round(c.time, 6)) for c in actual} == {
        (c.id, c.direction, round(c.time, 6)) for c in expected
    }


def test_incremental_counter_discards_lost_tracks():
    counter = LineCounter(["100,0 100,200"], lost_track_timeout=2)
    counter.update(make_track([10], 50))
    assert not counter.update(make_track([190], 50, start=3))


@pytest.mark.parametrize("lines", [["a=1,1"], ["a=1,1 1,1"], ["a=1,1 2,2 3,3"], ["a=1,1 2,2", "a=3,3 4,4"], ["a=x"]])
def test_invalid_line_error_contains_its_name(lines):
    with pytest.raises(UsageError, match="'a'"):
        parse_lines(lines)
