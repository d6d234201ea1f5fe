"""Maps standard-range images into an HDR signal, as ITU-R BT.2408 specifies for graphics."""

from functools import cache

import numpy as np

from unstill.video.frame import TRANSFER_PQ, ColourTags

_BT709_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]], np.float32)
_PQ_WHITE = 203 / 10_000  # reference white over the peak, in cd/m²
_HLG_WHITE = 0.26496  # the scene light whose signal is 75%


def convert_sdr_to_hdr(rgb: np.ndarray, tags: ColourTags) -> np.ndarray:
    """Return uint16 BT.2020 RGB with the transfer function of `tags`, for uint8 or uint16 sRGB."""
    signal = np.linspace(0, 1, np.iinfo(rgb.dtype).max + 1, dtype=np.float32)
    to_linear = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    linear = to_linear[rgb] @ (_BT709_TO_BT2020.T * 65535)
    return _create_transfer_table(tags.transfer == TRANSFER_PQ)[np.minimum(linear + 0.5, 65535).astype(np.uint16)]


@cache
def _create_transfer_table(is_pq: bool) -> np.ndarray:
    """Return the 16-bit signal for each 16-bit fraction of reference white. The constants are those of BT.2100."""
    light = np.linspace(0, _PQ_WHITE if is_pq else _HLG_WHITE, 65536)
    if is_pq:
        power = light ** (2610 / 16384)
        signal = ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    else:
        logarithmic = 0.17883277 * np.log(np.maximum(12 * light, 1) - 0.28466892) + 0.55991073
        signal = np.where(light <= 1 / 12, np.sqrt(3 * light), logarithmic)
    return np.rint(65535 * signal).astype(np.uint16)
