"""Seeds a model with a background estimated from later frames, so that objects in the first frame are detected."""

import math

import numpy as np

from unstill.models.base import Model
from unstill.models.frame_dispatch import reads_only_yuv_planes
from unstill.models.plates.estimate import estimate_background
from unstill.video.frame import Frame, convert_yuv_to_rgb
from unstill.video.reader import Video

_MIN_FRAME_COUNT, _MIN_KEYFRAME_COUNT = 3, 6
_SAMPLE_COUNT = 15
_MAX_SAMPLE_PIXELS = 80_000_000


def seed_from_video(model: Model, video: Video | list[Frame], *, past_end: bool = False) -> bool:
    """Seed `model` if it needs a seed and `video` can be read twice, and return whether it was seeded.

    With `past_end`, frames after `video.end` are sampled too, so that `end` does not change the masks.
    """
    if (background := estimate_initial_background(model, video, past_end=past_end)) is None:
        return False
    seed_from_image(model, background)
    return True


def seed_from_image(model: Model, rgb: np.ndarray) -> None:
    model.seed(rgb[..., ::-1] if model.channels == "bgr" else rgb)


def get_background_rgb(model: Model) -> np.ndarray:
    """Return the model's background as uint8 RGB."""
    image = model.background()[..., :: -1 if model.channels == "bgr" else 1]
    return image if image.dtype == np.uint8 else np.rint(image / 257).astype(np.uint8)


def needs_seed(model: Model) -> bool:
    """Whether `model` benefits from seeding, has no `plate` parameter and has not processed a frame."""
    return model.benefits_from_seeding and model.parameters.get("plate") is None and not model.state_bytes


def estimate_initial_background(
    model: Model, video: Video | list[Frame], *, past_end: bool = False
) -> np.ndarray | None:
    """Return the RGB background at the first frame's exposure, or None if it is not needed or cannot be estimated."""
    if not needs_seed(model):
        return None
    if isinstance(video, list):
        frames = [video[index] for index in np.linspace(0, len(video) - 1, min(len(video), _SAMPLE_COUNT), dtype=int)]
    else:
        frames = [] if video.source.is_live else sample_frames(video, past_end=past_end)
    if len(frames) < _MIN_FRAME_COUNT:
        return None
    if reads_only_yuv_planes(model):
        # Releasing each frame as it is converted halves peak memory.
        frames.reverse()
        return estimate_background([convert_yuv_to_rgb(frames.pop().yuv) for _ in range(len(frames))], exposure="first")
    return estimate_background(frames, exposure="first", value_range=model.value_range)


def sample_frames(
    video: Video,
    count: int = _SAMPLE_COUNT,
    *,
    seconds: float = 30.0,
    max_decode_seconds: float = 12.0,
    past_end: bool = False,
) -> list[Frame]:
    """Return about `count` frames from the first `seconds` after `video.start`, without consuming `video`.

    Keyframes are used where there are enough. Otherwise only the first `max_decode_seconds` are sampled.
    """
    count = max(min(count, _MAX_SAMPLE_PIXELS // (video.width * video.height)), _MIN_KEYFRAME_COUNT)
    declared_duration = video.duration if video.is_seekable else None
    min_seconds = 2 * count / video.fps  # a time-lapse has few frames in `seconds`
    end = min(
        video.start + max(seconds, min_seconds), (not past_end and video.end) or math.inf, declared_duration or math.inf
    )
    if end <= video.start:
        return []
    keyframes_only = False
    if video.source.kind != "images":
        with Video(video.source, start=video.start, end=end, fps=video.fps, threads=1) as packet_source:
            packets = [packet for packet in packet_source.packets() if packet.time >= video.start]
        keyframes_only = sum(packet.is_keyframe for packet in packets) >= max(0.4 * count, _MIN_KEYFRAME_COUNT)
        end = min(end, max((packet.time for packet in packets), default=video.start) + 1 / video.fps)
        if not keyframes_only:
            end = min(end, video.start + max(max_decode_seconds, min_seconds))
    rate = min(max(count / (end - video.start), 1e-6), 1000)
    with Video(
        video.source, start=video.start, end=end, fps=video.fps, max_rate=rate, keyframes_only=keyframes_only
    ) as sampled_video:
        return list(sampled_video)
