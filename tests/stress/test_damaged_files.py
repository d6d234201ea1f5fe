"""Files damaged at random offsets, through the whole of `scan` with its clips."""

import shutil

import numpy as np
import pytest

import unstill
from tests.encoding import corrupt_bytes
from tests.scan.scenes import write_crossing_video

FORMATS = {
    "h264.mp4": {"sound": ("aac", 8), "container": {"movflags": "faststart"}},
    "hevc.mp4": {"codec": "libx265", "preset": "ultrafast", "x265-params": "log-level=none"},
    "mjpeg.mov": {"codec": "mjpeg", "layout": "yuvj420p"},
    "h264.mkv": {"sound": ("aac", 8)},
    "h264.ts": {"sound": ("aac", 8)},
    "h264.flv": {},
    "mpeg4.avi": {"codec": "mpeg4", "sound": ("pcm_s16le", 8)},
    "vp9.webm": {"codec": "libvpx-vp9", "deadline": "realtime", "cpu-used": 8},
    "mpeg2.mpg": {"codec": "mpeg2video", "fps": 25},
    "wmv2.wmv": {"codec": "wmv2"},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS)
def test_unread_footage_is_never_reported_as_motionless(name, tmp_path):
    original, rng = write_crossing_video(tmp_path / name, 8, (3, 5), **FORMATS[name]), np.random.default_rng(0)
    frames = len(list(unstill.Video(original)))
    (directory := tmp_path / "damaged").mkdir()
    for trial in range(25):
        path = directory / f"{trial}-{name}"
        shutil.copy(original, path)
        for _ in range(1 + trial % 4):
            corrupt_bytes(path, rng.integers(path.stat().st_size), rng.choice([1, 8, 200, 5000]), trial)
    result = unstill.scan(directory, tmp_path / "out")
    assert len(result.files) == 25
    assert not result.ok
    for file in result.files:
        assert not [problem for problem in file.problems if "could not be processed" in problem], file.path
        is_found = any(event.start < 5 and event.end > 3 for event in file.events)
        # Some changed bytes decode to a wrong image with no error, so a file that was read whole may hide it.
        assert is_found or file.status != "ok" or file.gaps or file.frames == frames, file.path
        for event in file.events:
            assert file.status != "ok" or next(iter(unstill.Video(tmp_path / "out" / event.clip)))
