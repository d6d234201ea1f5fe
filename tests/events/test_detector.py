import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import unstill
from tests.scan.scenes import (
    NoisyFrames,
    add_crossings,
    compute_block_x,
    create_static_scene,
    get_time_ranges,
    ranges_match,
    write_crossing_video,
)
from unstill.events.detector import find_events

CROSSINGS = [(1, 3), (7, 9)]
SCENE = add_crossings(create_static_scene(96, 128), *CROSSINGS, y=30, width=12, height=24, colour=(230, 210, 60))


@pytest.fixture(scope="module")
def frames():
    """12 s at 10 frames a second."""
    sequence = NoisyFrames(SCENE, np.arange(120) / 10, noise=1)
    return np.stack([sequence[index] for index in range(len(sequence))])


def run_detector(detector, frames):
    return [*(detector.update(frame) for frame in frames), detector.finish()]


def get_ended_events(updates):
    return [event for update in updates for event in update.ended]


def test_boxes_follow_the_object_while_it_moves(frames):
    updates = run_detector(unstill.MotionDetector(fps=10), frames)
    assert not any(update.is_moving for update in updates[:10] + updates[35:70] + updates[95:])
    for update in updates[17:28]:
        assert np.allclose(update.boxes, [(compute_block_x(update.time, 1, 3, 128, 12), 30, 12, 24)], atol=3)
        assert update.track_ids.tolist() == [1]
    assert [track_id for update in updates for track_id in update.ended_track_ids] == [1, 2]


def test_event_starts_when_it_is_confirmed_and_ends_after_the_merge_gap(frames):
    updates = run_detector(unstill.MotionDetector(fps=10), frames)
    start_times = [update.time for update in updates if update.started]
    end_times = [update.time for update in updates if update.ended]
    assert np.allclose(start_times, [1.5, 7.5], atol=0.25)
    assert np.allclose(end_times, [5.2, 11.2], atol=0.5)
    assert ranges_match(get_time_ranges(get_ended_events(updates)), CROSSINGS)
    assert [event.track_ids for event in get_ended_events(updates)] == [[1], [2]]


def test_boxes_are_in_source_pixels_when_the_model_reduces_the_frame(frames):
    detector = unstill.MotionDetector("fusion:size=128", fps=10)
    update = run_detector(detector, frames[:21].repeat(3, axis=1).repeat(3, axis=2))[-2]
    assert detector.analysed_size == (128, 96)
    assert np.allclose(update.boxes, [(3 * compute_block_x(2, 1, 3, 128, 12), 90, 36, 72)], atol=9)


@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (lambda frames: frames[..., ::-1], {"channels": "bgr"}),
        (lambda frames: frames[..., 1], {}),
        (lambda frames: frames / np.float32(255), {}),
        (lambda frames: frames + np.uint16(7000), {"model": "fusion:value_range=7000:7255"}),
        (lambda frames: frames[:, :95, :127], {"model": "mog2:rate=0.005"}),
    ],
    ids=["bgr", "grey", "float", "value_range", "odd_size"],
)
def test_array_formats_give_the_same_event(frames, convert, options):
    updates = run_detector(unstill.MotionDetector(fps=10, **options), convert(frames[:40]))
    assert ranges_match(get_time_ranges(get_ended_events(updates)), CROSSINGS[:1])


def test_caller_may_reuse_its_buffer(frames):
    buffer = np.empty_like(frames[0])
    reused = run_detector(unstill.MotionDetector(fps=10), (np.copyto(buffer, frame) or buffer for frame in frames[:40]))
    assert get_ended_events(reused) == get_ended_events(run_detector(unstill.MotionDetector(fps=10), frames[:40])) != []


@pytest.mark.parametrize("max_rate", [None, 10])
def test_video_frames_are_analysed_at_the_rate(tmp_path, max_rate):
    detector = unstill.MotionDetector()
    with unstill.Video(write_crossing_video(tmp_path / "a.mp4", 4, (1, 3), fps=25), max_rate=max_rate) as video:
        updates = run_detector(detector, video)
    assert sum(update.is_analysed for update in updates if 1.5 <= update.time < 2.5) == 10
    assert ranges_match(get_time_ranges(get_ended_events(updates)), [(1, 3)])


def test_time_that_runs_backward_ends_the_open_event(frames):
    detector = unstill.MotionDetector()
    updates = [detector.update(frames[index], index / 10) for index in [*range(25), *range(40)]]
    assert ranges_match(get_time_ranges(updates[25].ended), [(1, 2.4)])
    assert ranges_match(get_time_ranges(detector.finish().ended), [(1, 3)])


def test_detectors_on_separate_threads_give_the_serial_result(frames):
    def detect_events(_index):
        return get_ended_events(run_detector(unstill.MotionDetector(fps=10), frames[:40]))

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(detect_events, range(3))) == [detect_events(0)] * 3


def test_one_detector_may_be_called_from_several_threads(frames):
    detector = unstill.MotionDetector(fps=10)
    with ThreadPoolExecutor(4) as pool:
        times = sorted(update.time for update in pool.map(detector.update, frames[:40]))
    assert np.allclose(times, np.arange(40) / 10)


def test_invalid_frame_is_rejected_and_the_detector_continues(frames):
    detector = unstill.MotionDetector(fps=10)
    detector.update(frames[0])
    for arguments, message in [([None], "None"), ([frames[0, :50]], "128x50"), ([frames[0], float("nan")], "time")]:
        with pytest.raises(unstill.UsageError, match=message):
            detector.update(*arguments)
    assert ranges_match(get_time_ranges(get_ended_events(run_detector(detector, frames[1:40]))), CROSSINGS[:1])


@pytest.mark.parametrize("options", [{"min_lenght": 1}, {"fps": 0}, {"channels": "hsv"}])
def test_invalid_option_is_rejected_by_name(options):
    with pytest.raises(unstill.UsageError, match=next(iter(options))):
        unstill.MotionDetector(**options)


@pytest.mark.slow
@pytest.mark.parametrize("period", [slice(0, 60), slice(10, 30)], ids=["separate_events", "continuous_motion"])
def test_memory_is_constant(frames, period):
    detector, sizes = unstill.MotionDetector(fps=10, max_length=10), []
    run_detector(detector, frames[:40])
    tracemalloc.start()
    for _ in range(2):
        for index in range(1500):
            detector.update(frames[period][index % len(frames[period])])
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 20_000


def test_find_events_takes_arrays_and_yields_each_event_as_it_ends(frames):
    iterator = iter(frames)
    events = find_events(iterator, unstill.create(fps=10))
    assert ranges_match(get_time_ranges([next(events)]), CROSSINGS[:1])
    assert len(list(iterator)) > 60
