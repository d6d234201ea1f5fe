import io
import zlib
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from tests.encoding import decode_frame_index, encode_video, find_loud_times, generate_indexed_frames
from unstill import InputError, OutputError, UsageError, Video, open_writer
from unstill.video.png import encode_png
from unstill.video.png_kernel import compress_runs

SUFFIXES = [".mp4", ".mkv", ".mov", ".webm", ".avi", ".ts"]


def write_frames(path, frames, times=None, **options):
    with open_writer(path, **options) as writer:
        for index, frame in enumerate(frames):
            writer.write(frame, None if times is None else times[index])
    return path


def create_masks(count, height, width):
    blocks = np.random.default_rng(0).choice(np.uint8([0, 127, 255]), (count, height, width // 5 + 1))
    return blocks.repeat(5, axis=2)[..., :width]


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.mark.parametrize("width", [1, 2, 3, 15, 16, 17, 257, 258, 259, 260, 261, 1000])
def test_runs_of_every_length_inflate_to_the_same_rows(width):
    rng = np.random.default_rng(width)
    image = rng.integers(0, 256, (width + 2, 1), np.uint8).repeat(width, axis=1)
    image[np.arange(width) < np.arange(width + 2)[:, None]] = 0
    image[-1] = rng.integers(0, 256, width)
    assert zlib.decompress(compress_runs(image, max_size=10**6)) == np.pad(image, ((0, 0), (1, 0))).tobytes()


@pytest.mark.parametrize("shape", [(1, 1), (33, 47), (1, 1, 3), (33, 47, 3), (33, 47, 4)])
def test_png_round_trip_is_lossless(shape):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)[:, ::-1]
    assert np.array_equal(Image.open(io.BytesIO(encode_png(image))), image)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("size", [(48, 64), (35, 51)])
def test_mask_video_round_trip_is_lossless(tmp_path, suffix, size):
    video = Video(write_frames(tmp_path / f"m{suffix}", create_masks(5, *size)))
    assert np.array_equal([frame.rgb[..., 1] for frame in video], create_masks(5, *size))
    assert video.status == "ok"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_colour_keeps_an_odd_size_and_uneven_times(tmp_path, suffix):
    times = 3 + np.array([0, 1, 2, 5, 6, 20, 21, 22]) / 25
    frames = generate_indexed_frames(8, 49, 97)
    frames[:, 24:] = 200, 60, 30
    decoded_frames = list(Video(write_frames(tmp_path / f"c{suffix}", frames, times)))
    assert [frame.time for frame in decoded_frames] == pytest.approx(times - 3, abs=1e-3)
    assert [decode_frame_index(frame.rgb) for frame in decoded_frames] == list(range(8))
    assert decoded_frames[0].rgb.shape == (49, 97, 3)
    assert decoded_frames[0].rgb[40, 40].tolist() == pytest.approx([200, 60, 30], abs=4)


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv"])
def test_a_late_last_frame_lies_within_the_declared_duration(tmp_path, suffix):
    times = [*np.arange(11) / 25, 30]
    assert Video(
        write_frames(tmp_path / f"c{suffix}", generate_indexed_frames(12, 48, 96), times)
    ).duration == pytest.approx(30.04, abs=0.05)


@pytest.mark.parametrize("suffix", [".mov", ".webm", ".mkv"])
def test_alpha_is_preserved(tmp_path, suffix):
    image = np.full((35, 64, 4), (200, 60, 30, 0), np.uint8)
    image[..., 3] = np.linspace(0, 255, 64)
    with av.open(write_frames(tmp_path / f"a{suffix}", [image] * 3)) as container:
        stream = container.streams.video[0]
        decoder = av.CodecContext.create("libvpx-vp9", "r") if suffix == ".webm" else stream
        frames = [frame for packet in container.demux() for frame in decoder.decode(packet)]
        if suffix == ".mov":
            assert stream.codec_context.codec_tag == "ap4h"
    assert len(frames) == 3
    assert np.abs(frames[2].to_ndarray(format="rgba").astype(int) - image).max() <= 6


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("name", "codec"), [("in.mp4", "aac"), ("in.ts", "aac"), ("in.mov", "pcm_mulaw")])
def test_audio_stays_synchronised(tmp_path, suffix, name, codec):
    with Video(
        encode_video(tmp_path / name, generate_indexed_frames(100), sound=(codec, 4)), start=0.4, end=2.8
    ) as video:
        frames = list(video)
        write_frames(
            tmp_path / f"out{suffix}", [f.rgb for f in frames], [f.time for f in frames], like=video, sound=True
        )
    loud_seconds = find_loud_times(tmp_path / f"out{suffix}")
    assert (loud_seconds.min(), loud_seconds.max()) == pytest.approx((0.6, 1.58), abs=0.07)


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".webm"])
def test_the_pixel_aspect_ratio_is_preserved(tmp_path, suffix):
    def widen_pixels(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(16, 11)

    video = Video(encode_video(tmp_path / "in.mp4", generate_indexed_frames(3), prepare=widen_pixels))
    assert Video(
        write_frames(tmp_path / f"out{suffix}", generate_indexed_frames(3), like=video)
    ).pixel_aspect == pytest.approx(16 / 11, abs=0.01)


def test_a_new_run_replaces_all_old_frames_and_nothing_else(tmp_path):
    directory = write_frames(tmp_path / "deep" / "out", create_masks(5, 8, 8))
    for name in ("notes.txt", "bin1.png", "binary000001.png"):
        (directory / name).write_text("mine")
    write_frames(directory, create_masks(2, 4, 4))
    assert list_names(directory) == ["bin000001.png", "bin000002.png", "bin1.png", "binary000001.png", "notes.txt"]
    assert Image.open(directory / "bin000002.png").size == (4, 4)


def test_concurrent_runs_into_one_directory_never_mix_frames(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda side: write_frames(tmp_path / "out", create_masks(10 * side, side, side)), range(1, 9)))
    (side,) = {Image.open(path).width for path in (tmp_path / "out").iterdir()}
    assert (len(list_names(tmp_path / "out")), list_names(tmp_path)) == (10 * side, ["out"])


def test_a_failed_replacement_restores_the_old_frames(tmp_path):
    write_frames(tmp_path, create_masks(2, 8, 8))
    (tmp_path / "bin000003.png").mkdir()
    with pytest.raises(OutputError):
        write_frames(tmp_path, create_masks(5, 4, 4))
    assert list_names(tmp_path) == ["bin000001.png", "bin000002.png", "bin000003.png"]
    assert Image.open(tmp_path / "bin000001.png").size == (8, 8)


@pytest.mark.parametrize("name", ["out", "out.mp4"])
@pytest.mark.parametrize("earlier_run", [False, True])
def test_an_interrupted_run_changes_nothing(tmp_path, name, earlier_run):
    def read_contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def generate_interrupted_masks():
        yield from create_masks(20, 16, 16)
        raise KeyboardInterrupt

    if earlier_run:
        write_frames(tmp_path / name, create_masks(3, 8, 8))
    before = read_contents()
    with pytest.raises(KeyboardInterrupt):
        write_frames(tmp_path / name, generate_interrupted_masks())
    assert read_contents() == before


def test_the_source_is_never_replaced(tmp_path):
    clip, directory = (
        encode_video(tmp_path / "in.mp4", generate_indexed_frames(3)),
        write_frames(tmp_path / "masks", create_masks(3, 8, 8)),
    )
    for source, output in [(clip, clip), (directory, directory), (directory / "*.png", directory)]:
        with pytest.raises(UsageError, match="would replace the input"):
            write_frames(output, create_masks(3, 8, 8), like=Video(source))


@pytest.mark.parametrize(
    ("name", "frames", "error", "cause"),
    [
        ("a.mp4", np.zeros((1, 8, 8, 4), np.uint8), UsageError, "cannot be transparent"),
        ("a.png", create_masks(1, 8, 8), UsageError, "Cannot write .png"),
        ("a.mp4", np.zeros((1, 8, 8)), UsageError, "float64"),
        ("a.mp4", [], InputError, "no frames"),
        ("a", [], InputError, "no frames"),
    ],
)
def test_a_refused_write_leaves_no_file(tmp_path, name, frames, error, cause):
    with pytest.raises(error, match=cause):
        write_frames(tmp_path / name, frames)
    assert list_names(tmp_path) == []


@pytest.mark.parametrize(
    "arguments",
    [
        (None,),
        ([[0]],),
        (np.zeros(5, np.uint8),),
        (np.zeros((0, 5), np.uint8),),
        (np.zeros((5, 5, 2), np.uint8),),
        (np.zeros((1, 20_000), np.uint8),),
        (np.zeros((5, 5), np.uint8), float("nan")),
        (np.zeros((5, 5), np.uint8), 0, -1),
    ],
)
def test_an_invalid_frame_time_or_index_is_refused(tmp_path, arguments):
    with pytest.raises(UsageError, match="must be"), open_writer(tmp_path / "out") as writer:
        writer.write(*arguments)


def test_a_timestamp_jump_is_stored_or_named(tmp_path):
    times = [0, 0.04, 3e7, 3e7 + 0.04]
    assert [
        frame.time for frame in Video(write_frames(tmp_path / "a.mkv", create_masks(4, 8, 8), times))
    ] == pytest.approx(times)
    with pytest.raises(UsageError, match="jump by 30000000 s"):
        write_frames(tmp_path / "a.mp4", create_masks(4, 8, 8), times)


@pytest.mark.parametrize("shape", [(64, 64), (64, 64, 3)])
def test_a_png_declares_its_pixel_aspect_ratio(shape):
    image = Image.open(io.BytesIO(encode_png(np.zeros(shape, np.uint8), Fraction(4, 3))))
    assert image.info["aspect"] == (3, 4)  # pixels per unit, horizontally and vertically
