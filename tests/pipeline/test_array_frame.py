import numpy as np
import pytest

import unstill
from unstill.pipeline.array_frame import ArrayFrame


@pytest.mark.parametrize("channels", ["rgb", "bgr"])
@pytest.mark.parametrize("width", [1, 15, 16, 67])
def test_planes_match_the_bt601_formula(channels, width):
    rgb = np.random.default_rng(width).choice(np.uint8([0, 40, 131, 255]), (9, width, 3))
    frame = ArrayFrame(rgb[..., ::-1] if channels == "bgr" else rgb, 0, 0.0, unstill.create("plate", channels=channels))
    luma = rgb @ [0.299, 0.587, 0.114]
    assert np.abs(frame.yuv.y - luma).max() <= 1.5  # The weights are rounded to 256ths.
    assert np.abs(frame.yuv.u - (128 + (rgb[..., 2] - luma) / 1.772)[::2, ::2]).max() <= 1.5
    assert np.abs(frame.yuv.v - (128 + (rgb[..., 0] - luma) / 1.402)[::2, ::2]).max() <= 1.5
    assert np.array_equal(frame.rgb, rgb)
