"""Selects a device for hardware decoding."""

from contextlib import suppress
from functools import cache

import av
from av.codec.hwaccel import HWAccel, HWDevice, hwdevices_available

from unstill.core.errors import UsageError

# The types that accelerate FFmpeg's native decoders, in order of preference.
_DEVICE_TYPES = ("videotoolbox", "cuda", "d3d11va", "dxva2", "vaapi", "vdpau")


@cache
def list_hardware_devices() -> tuple[str, ...]:
    """Return the device types that this build of FFmpeg supports and this machine can open."""
    device_types = []
    for device_type in filter(hwdevices_available().__contains__, _DEVICE_TYPES):
        with suppress(av.FFmpegError):
            HWDevice(device_type)
            device_types.append(device_type)
    return tuple(device_types)


def select_hardware_device(hwaccel: str | None) -> str | None:
    """Return the device type for the option `hwaccel`, or None for software decoding."""
    if hwaccel is None:
        return None
    device_types = list_hardware_devices()
    if hwaccel != "auto" and hwaccel not in device_types:
        raise UsageError(
            f"hwaccel={hwaccel!r} is not available here. Choose from: {', '.join(['auto', *device_types])}."
        )
    return next(iter(device_types), None) if hwaccel == "auto" else hwaccel


def create_hwaccel(device_type: str | None) -> HWAccel | None:
    """Codecs and profiles that the device does not support are decoded in software."""
    return HWAccel(device_type, allow_software_fallback=True) if device_type else None
