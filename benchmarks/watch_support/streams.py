"""Sixteen looping 640x360 camera streams with known events, published over RTSP in real time."""

import itertools
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import platformdirs
from PIL import Image

from benchmarks.common.footage import DATA
from tests.synthetic_frames import draw_block
from unstill.core.atomic_files import write_file_atomically

WIDTH, HEIGHT, FPS, LOOP_SECONDS = 640, 360, 10, 30

# The frames of each video that are used. In all but the last two, no object is in view.
_SOURCES = {
    "room": ("videos/one-by-one-person-detection.mp4", range(31)),
    "car park": ("videos/car-detection.mp4", range(31)),
    "fountains": ("labelled/dynamicBackground/fountain01/input", range(400, 628, 3)),
    "water": ("labelled/dynamicBackground/canoe/input", range(0, 228, 3)),
    "people": ("videos/vtest.avi", range(151)),
    "traffic": ("videos/traffic_camera.mp4", range(0, 453, 3)),
}
_VISITS = {4: (50, 130), 19: (18, 36)}  # the second at which a drawn object enters, and its width and height
VISIT_SECONDS = 4
_CACHE_DIRECTORY = platformdirs.user_cache_path("unstill-benchmarks", appauthor=False)


class Scene(NamedTuple):
    source: str
    has_visits: bool = False
    has_light_change: bool = False

    @property
    def is_scored(self) -> bool:
        """In the street scenes, something is always moving."""
        return self.source not in ("people", "traffic")

    @property
    def visit_times(self) -> list[int]:
        return list(_VISITS) if self.has_visits else []


SCENES = [
    *(Scene("people"), Scene("traffic"), Scene("fountains", has_visits=True), Scene("water", has_visits=True)),
    *(Scene(source, has_visits=True) for source in 2 * ("room", "car park")),
    *(Scene(source, has_light_change=True) for source in ("room", "car park")),
    *(Scene(source) for source in 3 * ("room", "car park")),
]


def get_loop_offset(camera_index: int) -> int:
    """Return the seconds by which a camera is ahead in its loop, so that the visits are not simultaneous."""
    return 2 * (7 * camera_index % (LOOP_SECONDS // 2))


def encode_scene(scene: Scene) -> Path:
    path = _CACHE_DIRECTORY / f"watch-{'-'.join(map(str, scene))}.mp4"
    if not path.exists():
        options = {"preset": "veryfast", "crf": "25", "g": str(2 * FPS), "bf": "0", "sc_threshold": "0"}
        with write_file_atomically(path) as temporary_path, av.open(temporary_path, "w") as output:
            stream = output.add_stream("libx264", FPS, options, width=WIDTH, height=HEIGHT)
            for image in _render_images(scene):
                output.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
            output.mux(stream.encode())
    return path


@contextmanager
def publish_scenes(server_url: str) -> Iterator[float]:
    """Publish scene N at `server_url`/N. Yield the Unix time at which the loops began."""
    paths, is_stopped = [encode_scene(scene) for scene in SCENES], threading.Event()
    with ExitStack() as resources:
        cameras = []
        for index, path in enumerate(paths):
            source = resources.enter_context(av.open(path))
            output = resources.enter_context(av.open(f"{server_url}/{index}", "w", "rtsp", {"rtsp_transport": "tcp"}))
            stream = output.add_stream_from_template(source.streams.video[0])
            cameras.append((output, stream, [(bytes(each), each.is_keyframe) for each in source.demux() if each.size]))
        start_time = time.time()

        def send_packets() -> None:
            for frame_index in itertools.count():
                for index, (output, stream, packets) in enumerate(cameras):
                    if is_stopped.wait(start_time + (frame_index + index / len(cameras)) / FPS - time.time()):
                        return
                    data, is_keyframe = packets[(frame_index + FPS * get_loop_offset(index)) % len(packets)]
                    output.mux_one(create_packet(stream, data, is_keyframe, frame_index, FPS))

        (thread := threading.Thread(target=send_packets)).start()
        resources.callback(thread.join)
        resources.callback(is_stopped.set)
        yield start_time


def create_packet(stream: av.stream.Stream, data: bytes, is_keyframe: bool, frame_index: int, fps: int) -> av.Packet:
    packet = av.Packet(data)
    packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, fps), is_keyframe
    packet.pts = packet.dts = frame_index
    return packet


def _render_images(scene: Scene) -> Iterator[np.ndarray]:
    """The source plays forward and then backward, so the loop has no cut."""
    images = _read_images(*_SOURCES[scene.source])
    for index, image in zip(range(LOOP_SECONDS * FPS), itertools.cycle(images + images[-2:0:-1]), strict=False):
        seconds = index / FPS
        if scene.has_light_change and 5 <= seconds < 20:
            image = (image * 0.7).astype(np.uint8)
        for visit_time in (start for start in scene.visit_times if start < seconds < start + VISIT_SECONDS):
            width, height = _VISITS[visit_time]
            x = round(-width + (WIDTH + width) * (seconds - visit_time) / VISIT_SECONDS)
            image = draw_block(image.astype(np.float32), x, 190, width, height, (70, 50, 45))[0].clip(0, 255)
        yield image.astype(np.uint8)


def _read_images(name: str, indices: range) -> list[np.ndarray]:
    if (path := DATA / name).is_dir():
        files = sorted(path.iterdir())
        return [np.asarray(Image.open(files[index]).resize((WIDTH, HEIGHT))) for index in indices]
    with av.open(path) as container:
        frames = itertools.islice(container.decode(video=0), indices.start, indices.stop, indices.step)
        return [frame.to_ndarray(width=WIDTH, height=HEIGHT, format="rgb24") for frame in frames]
