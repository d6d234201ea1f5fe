from itertools import pairwise

import numpy as np
import pytest

from unstill import ScanSettings, UsageError
from unstill.events.event_stream import EventStream
from unstill.events.timeline import MotionSegment, SegmentKind, Timeline
from unstill.events.track_ids import TrackIdMapper


def create_segment(start, end, zones=(), area=100):
    return MotionSegment(start, end, zones, np.array([[start, 0, 0, 10, 10, area], [end, 20, 0, 10, 10, area]], float))


def group_intervals(*intervals, **settings):
    timeline = Timeline(ScanSettings(**settings))
    timeline.add(create_segment(*interval) for interval in intervals)
    return [group[:2] for group in timeline.pop_finished()]


def test_short_pause_merges_and_long_one_does_not():
    assert group_intervals((1, 2), (4, 5), (7.1, 8)) == [(1, 5), (7.1, 8)]
    assert group_intervals((1, 2), (4, 5), merge=1) == [(1, 2), (4, 5)]


def test_brief_motion_does_not_lengthen_an_event_near_it():
    assert group_intervals((3.5, 3.7), (5, 8), min_length=1) == [(5, 8)]


def test_object_whose_track_breaks_still_lasts_long_enough():
    assert group_intervals((1, 1.7), (1.9, 2.6), min_length=1.5) == [(1, 2.6)]


def test_long_event_is_split():
    assert group_intervals((1, 12), (11, 26), max_length=10) == [(1, 11), (11, 21), (21, 26)]


def test_event_describes_its_main_object_and_all_its_zones():
    timeline = Timeline(ScanSettings())
    timeline.add([create_segment(1, 2, ("a",), area=400), create_segment(1, 2, ("b", "a"), area=50)])
    event = timeline.pop_finished()[0].to_event(10_000)
    assert (event.score, event.extent, sorted(event.zones)) == (4, (0, 0, 30, 10), ["a", "b"])


@pytest.mark.parametrize("seed", range(20))
def test_groups_do_not_depend_on_when_they_are_popped(seed):
    rng = np.random.default_rng(seed)
    settings = {"merge": rng.uniform(0, 4), "min_length": rng.uniform(0, 2), "max_length": [None, 5][seed % 2]}
    starts = np.sort(rng.uniform(0, 100, 40))
    intervals = list(zip(starts, starts + rng.exponential(1, 40), strict=True))
    timeline, groups = Timeline(ScanSettings(**settings)), []
    for interval in intervals:
        groups += timeline.pop_finished(interval[0])
        timeline.add([create_segment(*interval)])
    assert [group[:2] for group in groups + timeline.pop_finished()] == group_intervals(*intervals, **settings) != []


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({"min_lenght": 1}, "min_length"), ({"merge": -1}, "merge"), ({"rate": 0}, "rate"), ({"min_area": "big"}, "big")],
)
def test_invalid_setting_is_rejected_by_name(settings, expected):
    with pytest.raises(UsageError, match=expected):
        ScanSettings.from_names(settings)


@pytest.mark.parametrize(
    ("start", "x", "expected"), [(30, 20, [(1, 31)]), (30, 90, [(1, 2), (30, 31)]), (70, 20, [(1, 2), (70, 71)])]
)
def test_pause_is_bridged_only_by_motion_that_starts_there_within_max_pause(start, x, expected):
    resumed = create_segment(start, start + 1)._replace(kind=SegmentKind.STARTING)
    resumed.trajectory[0, 1] = x
    timeline = Timeline(ScanSettings())
    timeline.add([create_segment(1, 2), create_segment(2, 4.5)._replace(kind=SegmentKind.RESTING)])
    assert timeline.pop_finished(29) == []
    timeline.add([resumed])
    assert [group[:2] for group in timeline.pop_finished()] == expected


@pytest.mark.parametrize("seed", range(20))
def test_each_started_event_ends_once_and_in_order(seed):
    rng = np.random.default_rng(seed)
    stream = EventStream(ScanSettings(min_length=rng.uniform(0, 2), max_length=[None, 5][seed % 2]))
    started, ended = [], []
    for time in [*np.arange(0, 100, 0.5), np.inf]:
        segments = [create_segment(time - rng.choice([0.5, 7]), time)] if time < 100 and rng.random() < 0.1 else []
        new_started, new_ended = stream.update(segments, time - 8)
        started, ended = started + new_started, ended + new_ended
        assert len(started) - len(ended) in (0, 1)
    assert len(started) == len(ended) > 0
    assert all(last.start <= first.start < last.end for first, last in zip(started, ended, strict=True))
    assert all(earlier.end <= later.start for earlier, later in pairwise(ended))


def test_track_keeps_its_id_across_chunks():
    mapper = TrackIdMapper()
    mapper.renumber_segments([create_segment(1, 2)._replace(track_id=4), create_segment(8, 10)._replace(track_id=7)])
    segments = mapper.renumber_segments(
        [create_segment(8, 10)._replace(track_id=4), create_segment(12, 13)._replace(track_id=7)]
    )
    assert [segment.track_id for segment in segments] == [2, 3]
