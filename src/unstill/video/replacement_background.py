"""The background behind a keyed foreground: a colour, an image or a video, in the foreground video's format."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor

from unstill.core.atomic_files import PathLike
from unstill.core.errors import InputError, UsageError
from unstill.video.frame import Frame
from unstill.video.frame_conversion import resize_image
from unstill.video.hdr import convert_sdr_to_hdr
from unstill.video.reader import Video
from unstill.video.sources import is_url

Colour = tuple[int, int, int]


class ReplacementBackground:
    """An image fills the frame and is cropped about its centre. A video also plays at its own speed, and loops."""

    def __init__(self, source: PathLike | Colour, foreground_video: Video) -> None:
        self.video: Video | None = None
        self.problems: list[str] = []
        self._foreground_video = foreground_video
        self._requested_time = 0.0
        self._next_item: tuple[float, Frame] | None = None
        if (colour := _parse_colour(source)) is not None:
            size = foreground_video.width, foreground_video.height
            self._image = self._convert_bit_depth(np.asarray(Image.new("RGB", size, colour)))
            return
        assert not isinstance(source, tuple)
        self.video = Video(source)
        self._items = self._loop_frames(self.video)
        if (first_item := next(self._items, None)) is None:
            raise InputError(f"{self.video.name} holds no frame that can be decoded.")
        self._image, self._next_item = self._render_frame(first_item[1]), next(self._items, None)

    def get_image(self, time: float) -> np.ndarray:
        """Return RGB at `time`, which must not decrease. It is uint16 if the foreground has more than 8 bits."""
        self._requested_time, frame = time, None
        while self._next_item and self._next_item[0] <= time + 1e-3:
            frame, self._next_item = self._next_item[1], next(self._items, None)
        if frame:
            self._image = self._render_frame(frame)
        return self._image

    def close(self) -> None:
        if self.video:
            self.video.close()
            self.problems = self.problems or self.video.problems

    def _loop_frames(self, video: Video) -> Iterator[tuple[float, Frame]]:
        offset = 0.0
        while True:
            yield from ((offset + frame.time, frame) for frame in video)
            self.problems = video.problems
            if video.frames_read <= 1 or video.source.kind == "pipe":
                return
            # After a timestamp jump in the foreground, skip the repetitions that are not shown.
            offset += video.read_until * max((self._requested_time - offset) // video.read_until, 1)

    def _render_frame(self, frame: Frame) -> np.ndarray:
        target = self._foreground_video
        rgb = frame.rgb if target.bit_depth == 8 or frame.full_depth is None else frame.full_depth
        # The width that the target would have in pixels of this frame's aspect ratio.
        target_width = float(target.width * target.pixel_aspect / frame.pixel_aspect)
        scale = min(frame.width / target_width, frame.height / target.height)
        left, top = int(frame.width - scale * target_width) // 2, int(frame.height - scale * target.height) // 2
        cropped = rgb[top : frame.height - top, left : frame.width - left]
        return self._convert_bit_depth(resize_image(cropped, target.width, target.height))

    def _convert_bit_depth(self, rgb: np.ndarray) -> np.ndarray:
        target = self._foreground_video
        if target.bit_depth == 8:
            return rgb
        if target.colour_tags.is_hdr and not (self.video and self.video.colour_tags.is_hdr):
            return convert_sdr_to_hdr(rgb, target.colour_tags)
        return rgb if rgb.dtype == np.uint16 else rgb * np.uint16(257)


def _parse_colour(value: PathLike | Colour) -> Colour | None:
    """Return None if `value` names a file or URL."""
    if isinstance(value, tuple | list):
        if len(value) != 3 or not all(hasattr(channel, "__index__") and 0 <= channel <= 255 for channel in value):
            raise UsageError(f"A colour is three integers from 0 to 255, not {value!r}.")
        return int(value[0]), int(value[1]), int(value[2])
    if not isinstance(value, str) or is_url(value) or value == "-" or Path(value).is_file():
        return None
    for text in (value, f"#{value}", f"rgb({value})"):  # In a shell, # starts a comment, so it is optional.
        try:
            red, green, blue = ImageColor.getrgb(text.strip())[:3]
        except ValueError:
            continue
        return _parse_colour((red, green, blue))
    if Path(value).exists() or any(character in value for character in "./\\*?"):
        return None
    raise UsageError(f"{value!r} is not a file, nor a colour such as green, 00b140 or 0,177,64.")
