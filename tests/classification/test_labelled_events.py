import numpy as np
import pytest

import unstill
from tests.classification.fake_detector import COLOURS, create_detections
from tests.encoding import encode_video
from tests.synthetic_frames import generate_texture
from unstill.events.detector import find_events
from unstill.pipeline.offline_tracking import TrackingOptions, track_video
from unstill.tracking.zones import ZoneMap

FPS = 10


pytestmark = pytest.mark.usefixtures("colour_detector")


def generate_frames(*class_names):
    """Each object crosses in 3 s, in front of a parked truck, and 4 s of empty scene follow it."""
    background = generate_texture(120, 160).astype(np.uint8)
    background[20:100, 30:130] = COLOURS["truck"]
    yield from [background] * 5
    for name in class_names:
        for step in range(30):
            frame = background.copy()
            frame[50:74, 5 * step : 5 * step + 14] = COLOURS.get(name, (250, 250, 250))
            yield frame
        yield from [background] * 40


def run_detector(frames, **settings):
    detector = unstill.MotionDetector("plate", **{"fps": FPS} | settings)
    return [*map(detector.update, frames), detector.finish()]


def get_labels(events):
    return [[labelled.label for labelled in event.objects] for event in events]


def test_each_event_has_the_label_of_its_moving_object(colour_detector):
    frames = generate_frames("person", "dog", "undetectable")
    events = list(find_events(frames, f"plate:fps={FPS}", unstill.ScanSettings(detect=True)))
    assert get_labels(events) == [["person"], ["animal"], ["unknown"]]
    (dog,) = events[1].objects
    assert (dog.detail, dog.confidence, dog.box[1:], [dog.track_id]) == ("dog", 0.9, (50, 14, 24), events[1].track_ids)
    assert events[1].start <= dog.time <= events[1].end
    assert colour_detector.call_count <= 3 * len(events)


@pytest.mark.parametrize(
    ("keep_unknown", "expected"), [(True, [["person"], ["unknown"]]), (False, [["person"]])], ids=["default", "strict"]
)
def test_classes_select_live_events_and_keep_starts_paired_with_ends(keep_unknown, expected):
    frames = generate_frames("dog", "person", "undetectable")
    updates = run_detector(frames, classes="person", keep_unknown=keep_unknown)
    started, ended = ([event for update in updates for event in getattr(update, name)] for name in ("started", "ended"))
    assert get_labels(started) == get_labels(ended) == expected
    assert [event.start for event in started] == [event.start for event in ended]


def test_a_label_is_known_while_its_object_is_still_moving():
    updates = run_detector(generate_frames("person"), classes="person")
    first = next(update for update in updates if update.started)
    assert first.is_moving
    assert [labelled.label for labelled in first.objects] == ["person"]
    assert updates[-2].objects == []


def test_time_lapse_events_are_labelled():
    frames = list(generate_frames("person", "dog"))[::10]
    events = [event for update in run_detector(frames, fps=0.2, detect=True) for event in update.ended]
    assert get_labels(events) == [["person"], ["animal"]]


def test_memory_is_released_after_each_event():
    detector = unstill.MotionDetector("plate", fps=FPS, detect=True)
    for frame in generate_frames("person", "dog", "person"):
        detector.update(frame)
    assert detector._segment_detector.labeller.get_objects(range(100)) == []


@pytest.mark.parametrize("is_missed_in_frames", [False, True])
def test_recorded_tracks_are_labelled_and_filtered(tmp_path, colour_detector, is_missed_in_frames):
    if is_missed_in_frames:
        colour_detector.detect_frame = lambda _rgb: create_detections()
    path = encode_video(tmp_path / "street.mp4", list(generate_frames("dog", "person")), fps=FPS, layout="yuv444p")
    with unstill.Video(path) as video:
        options = TrackingOptions(model="plate", classes="person", keep_unknown=False)
        tracked = track_video(video, options, ZoneMap((), (), width=160, height=120))
    assert [labelled.label for labelled in tracked.objects.values()] == ["person"]
    assert set(tracked.tracks.ids) == set(tracked.objects)
    assert tracked.tracks.rows["time"].min() > 7
