"""Video files made for a test, with PyAV alone, so that they owe nothing to the code under test."""

from fractions import Fraction

import av
import numpy as np

TICK = Fraction(1, 90_000)


def encode_video(
    path,
    frames,
    *,
    fps=25,
    times=None,
    codec="libx264",
    layout="yuv420p",
    sound=None,
    prepare=None,
    container=None,
    **options,
):
    """Write RGB frames. `sound` is (codec, seconds) of a tone, loud in odd seconds; `options` go to the codec."""
    if codec == "libx264":
        options = {"preset": "veryfast", "crf": 16} | options
    with av.open(str(path), "w", container_options=container) as container:
        stream = container.add_stream(codec, fps, {key: str(value) for key, value in options.items()})
        context = stream.codec_context
        (context.height, context.width), context.pix_fmt = frames[0].shape[:2], layout
        context.thread_count = 1
        if times is not None:
            context.time_base = TICK
        if prepare:
            prepare(stream)
        tone = _encode_tone(container, *sound) if sound else []
        packets = []
        for index, array in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(array, format="rgb24" if array.dtype == np.uint8 else "rgb48le")
            frame.pts, frame.time_base = (
                (index, 1 / Fraction(fps)) if times is None else (round(times[index] / TICK), TICK)
            )
            packets += stream.encode(frame)
        packets += stream.encode() + tone
        container.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * packet.time_base))
    return path


def _encode_tone(container, codec, seconds):
    rate = 8000 if codec.startswith("pcm") else 48_000
    stream = container.add_stream(codec, rate, layout="mono")
    time = np.arange(round(seconds * rate)) / rate
    wave = (0.5 * np.sin(2 * np.pi * 440 * time) * (time % 2 >= 1)).astype(np.float32)
    packets = []
    for first in range(0, len(wave), 1024):
        frame = av.AudioFrame.from_ndarray(wave[None, first : first + 1024], format="flt", layout="mono")
        frame.sample_rate, frame.pts, frame.time_base = rate, first, Fraction(1, rate)
        packets += stream.encode(frame)
    return packets + stream.encode()


def find_loud_times(path):
    """The times at which the sound of a file is loud, from its first picture."""
    with av.open(str(path)) as container:
        video = container.streams.video[0]
        first = float((video.start_time or 0) * video.time_base)
        resampler = av.AudioResampler("flt", "mono")
        chunks = [chunk for frame in container.decode(audio=0) for chunk in resampler.resample(frame)]
        return np.array([chunk.time - first for chunk in chunks if np.abs(chunk.to_ndarray()).mean() > 0.1])


def generate_indexed_frames(count, height=48, width=96):
    """Frames that show their own index as black and white bars, above a drifting texture."""
    frames = np.empty((count, height, width, 3), np.uint8)
    texture = np.random.default_rng(0).integers(60, 200, (height // 4 + 1, width // 4 + 1, 3))
    texture = texture.repeat(4, 0).repeat(4, 1)[:height, :width]
    for index, frame in enumerate(frames):
        frame[:] = np.roll(texture, index, axis=1)
        frame[:16] = (255 * (index >> (np.arange(width) * 12 // width) & 1))[:, None]
    return frames


def decode_frame_index(rgb):
    columns = ((np.arange(12) + 0.5) * rgb.shape[1] / 12).astype(int)
    return int((rgb[6, columns, 1] > 127) @ (1 << np.arange(12)))


def list_packet_ranges(path):
    """The position and size in the file of each video packet."""
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


def corrupt_bytes(path, position, length, seed=0):
    data = bytearray(path.read_bytes())
    data[position : position + length] = np.random.default_rng(seed).bytes(min(length, len(data) - position))
    path.write_bytes(data)
