"""Masks and images of boxes that follow given paths. A path maps a time to a box (x, y, width, height) or None."""

import numpy as np

from unstill.tracking.refinement.history import TrackHistory
from unstill.tracking.refinement.refine import refine_tracks
from unstill.tracking.tracker import Tracker

COLOURS = [(200, 40, 40), (40, 60, 200), (40, 190, 60), (220, 220, 220)]
WIDTH, HEIGHT = 320, 240


def draw_boxes(boxes, occluder=None, colours=COLOURS):
    """Return the mask and the image of `boxes`, with later ones in front. The mask is cleared at index `occluder`."""
    mask, image = np.zeros((HEIGHT, WIDTH), np.uint8), np.full((HEIGHT, WIDTH, 3), 110, np.uint8)
    for index, box in enumerate(boxes):
        if box is not None:
            x, y, width, height = (round(value) for value in box)
            pixels = np.s_[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)]
            mask[pixels], image[pixels] = 255, colours[index % len(colours)]
    if occluder is not None:
        mask[occluder] = 0
    return mask, image


def generate_frames(paths, duration, fps=25, **options):
    """Yield (time, mask, image) for each frame."""
    for time in np.arange(0, duration, 1 / fps):
        yield time, *draw_boxes([path(time) for path in paths], **options)


def get_walker_box(time):
    """The path of an object that crosses the frame from left to right in about 7 seconds."""
    return 50 * time - 20, 100, 20, 40


def track_paths(paths, duration, fps=25, object_count=None, detections=None, **options):
    """Return the refined track of each object found."""
    history = TrackHistory(Tracker())
    for index, (time, mask, image) in enumerate(generate_frames(paths, duration, fps, **options)):
        history.add(history.tracker.blobs_of(mask, image), index, time)
    return refine_tracks(history, 0.3, object_count, detections).by_track()


def compute_max_error(track, path):
    """The largest distance of an edge from that of the true box, clipped to the frame."""
    expected = np.array([path(time) for time in track.rows["time"]], float)
    expected[:, 2:] += expected[:, :2]
    return abs(track.xyxy - expected.clip(0, (WIDTH, HEIGHT, WIDTH, HEIGHT))).max()


def assert_tracks_follow(tracks, paths, tolerance):
    """Assert that each path has exactly one track, whose edges are all within `tolerance` pixels."""
    assert len(tracks) == len(paths)
    errors = np.array([[compute_max_error(track, path) for track in tracks] for path in paths])
    assert sorted(errors.argmin(axis=1)) == list(range(len(paths)))
    assert errors.min(axis=1).max() < tolerance
