"""Clocks, timeouts and overload of live input, from a loopback server."""

import io
import os
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

from tests.encoding import decode_frame_index, encode_video, generate_indexed_frames
from unstill import InputError, Video
from unstill.video.live import LiveVideo
from unstill.video.sources import resolve_source


@contextmanager
def serve_chunks(chunks, interval=0.0, *, stalls=False, content_type="video/mp2t"):
    is_finished = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            start_time = time.monotonic()
            with suppress(ConnectionError):
                for index, chunk in enumerate(chunks):
                    is_finished.wait(start_time + index * interval - time.monotonic())
                    self.wfile.write(chunk)
            is_finished.wait(60 * stalls)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/video"
        finally:
            is_finished.set()
            server.shutdown()


def serve_mjpeg(frame_count, interval):
    chunks = []
    for image in generate_indexed_frames(frame_count):
        Image.fromarray(image).save(jpeg := io.BytesIO(), "jpeg")
        header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
        chunks.append(header.encode() + jpeg.getvalue() + b"\r\n")
    return serve_chunks(chunks, interval, content_type="multipart/x-mixed-replace; boundary=frame")


@pytest.fixture(scope="module")
def stream_data(tmp_path_factory):
    return encode_video(
        tmp_path_factory.mktemp("live") / "v.ts", generate_indexed_frames(300), g=25, sc_threshold=0, bf=0
    ).read_bytes()


def test_live_mjpeg_follows_arrival_times_even_if_the_consumer_is_late():
    with serve_mjpeg(10, interval=0.25) as url, Video(url) as video:
        time.sleep(0.1)
        frames = iter(video)
        times = [next(frames).time]
        time.sleep(1.5)
        times += [frame.time for frame in frames]
    assert times == pytest.approx([index / 4 for index in range(10)], abs=0.3)
    assert (video.fps, video.status, video.gaps) == (pytest.approx(4, rel=0.25), "ok", [])


@pytest.mark.parametrize(("interval", "fps", "expected_fps"), [(0, None, 25), (0.02, 10, 10)])
def test_unpaced_mjpeg_and_an_explicit_rate_give_uniform_times(interval, fps, expected_fps):
    with serve_mjpeg(12, interval) as url:
        assert [frame.time for frame in Video(url, fps=fps)] == pytest.approx([n / expected_fps for n in range(12)])


def test_the_timeout_does_not_limit_the_whole_of_probing(stream_data):
    chunks = [stream_data[offset : offset + 376] for offset in range(0, 8 * 376, 376)] + [stream_data[8 * 376 :]]
    with serve_chunks(chunks, 0.2) as url, Video(url, timeout=1) as video:
        assert (len(list(video)), video.status) == (300, "ok")


def test_a_server_that_sends_nothing_times_out():
    with serve_chunks([], stalls=True) as url, pytest.raises(InputError, match="timed out"):
        Video(url, timeout=0.2)


@pytest.mark.parametrize("method", ["interrupt", "close"])
def test_another_thread_can_end_a_stalled_loop(stream_data, method):
    with serve_chunks([stream_data], stalls=True) as url, Video(url, timeout=50) as video:
        assert video.is_unbounded
        for frame in video:
            if frame.index == 280:
                threading.Timer(0.2, getattr(video, method)).start()
    assert (video.frames_read > 280, video.problems) == (True, [])


def test_overload_skips_to_a_keyframe_and_keeps_the_packets(stream_data):
    with serve_chunks([stream_data]) as url:
        video = LiveVideo(resolve_source(url), buffer_packets=True, max_lag=0.3, threads=1)
        numbers = []
        for frame in video:
            assert decode_frame_index(frame.rgb) == round(frame.time * 25)
            numbers.append(decode_frame_index(frame.rgb))
            time.sleep(0.6 * (frame.index == 0))
    assert numbers[-25:] == list(range(275, 300))
    assert video.dropped_frame_count == 300 - len(numbers) > 100
    assert (video.status, video.gaps[-1][1]) == ("ok", 11)
    assert len(video.packet_buffer.get_range(0).packets) == 300
    video.release()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="This platform has no FIFOs.")
def test_a_fifo_is_read_or_times_out(tmp_path, stream_data):
    os.mkfifo(path := tmp_path / "v.ts")
    with pytest.raises(InputError, match="nothing was written"):
        Video(path, timeout=0.05)
    threading.Thread(target=path.write_bytes, args=(stream_data,), daemon=True).start()
    assert len(list(Video(path))) == 300
