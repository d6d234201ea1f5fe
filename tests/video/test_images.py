"""Colour, depth and orientation of frames, and sequences of images."""

import struct

import av
import numpy as np
import pytest
from PIL import Image

import unstill
from tests.encoding import decode_frame_index, encode_video, generate_indexed_frames
from unstill import Video
from unstill.video.frame import PlanarFrame, Yuv
from unstill.video.images import read_image

COLOURS = np.uint8([[200, 60, 30], [20, 180, 90], [40, 70, 220], [250, 250, 250], [5, 5, 5], [128, 128, 128]])
PATCHES = COLOURS.reshape(2, 3, 3).repeat(16, 0).repeat(16, 1)


def get_max_patch_error(rgb, image=PATCHES):
    return np.abs(rgb[8::16, 8::16].astype(int) - image[8::16, 8::16]).max()


def convert_reference_rgb(y, u, v, full_range, matrix):
    """Invert the standard's own definition of luma and chroma."""
    (red, blue), (height, width) = matrix, y.shape
    luma = np.array([red, 1 - red - blue, blue])
    forward = np.stack([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])
    signal = np.dstack([y, *(plane.repeat(2, 0).repeat(2, 1)[:height, :width] for plane in (u, v))]).astype(float)
    signal = signal - [0, 128, 128] if full_range else (signal - [16, 128, 128]) * 255 / [219, 224, 224]
    return np.clip(signal @ np.linalg.inv(forward).T, 0, 255)


@pytest.mark.parametrize("width", [1, 2, 15, 16, 17, 31, 32, 33, 70])
@pytest.mark.parametrize(("full_range", "matrix"), [(False, (0.2126, 0.0722)), (True, (0.299, 0.114))])
def test_yuv_to_rgb_matches_the_reference(width, full_range, matrix):
    rng = np.random.default_rng(width)
    shapes = [(5, width), (3, (width + 1) // 2), (3, (width + 1) // 2)]
    yuv = Yuv(*(rng.integers(0, 256, shape, np.uint8) for shape in shapes), full_range, matrix)
    frame = PlanarFrame(0, 0.0, yuv)
    assert np.abs(frame.rgb - convert_reference_rgb(*yuv)).max() <= 0.501
    assert np.abs(frame.bgr[..., ::-1] - convert_reference_rgb(*yuv)).max() <= 0.501


@pytest.mark.parametrize("layout", ["yuv420p", "yuv422p", "yuv444p", "yuv420p10le"])
@pytest.mark.parametrize(("colour_space", "tag"), [("itu601", 6), ("itu709", 1)])
@pytest.mark.parametrize("colour_range", [1, 2])
def test_range_and_matrix_are_honoured(tmp_path, layout, colour_space, tag, colour_range):
    image = av.VideoFrame.from_ndarray(PATCHES).reformat(
        format=layout, dst_colorspace=colour_space, dst_color_range=colour_range
    )
    with av.open(tmp_path / "v.mkv", "w") as container:
        stream = container.add_stream("ffv1", 25, width=48, height=32, pix_fmt=layout)
        stream.codec_context.colorspace, stream.codec_context.color_range = tag, colour_range
        container.mux(stream.encode(image) + stream.encode())
    (frame,) = Video(tmp_path / "v.mkv")
    assert get_max_patch_error(frame.rgb) <= 2
    assert get_max_patch_error(frame.bgr[..., ::-1]) <= 2
    assert get_max_patch_error(convert_reference_rgb(*frame.yuv)) <= 3
    assert not frame.yuv.y.flags.writeable
    assert get_max_patch_error(np.rint(frame.full_depth / 257)) <= 2 if "10" in layout else frame.full_depth is None


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize(("mirrored", "layout"), [(False, "yuv420p"), (True, "yuv420p"), (False, "yuv444p")])
def test_frames_are_upright(tmp_path, degrees, mirrored, layout):
    def set_rotation(stream):
        stream.set_display_rotation(degrees, hflip=mirrored)

    video = Video(encode_video(tmp_path / "v.mp4", [PATCHES] * 2, layout=layout, prepare=set_rotation))
    upright = np.rot90(PATCHES, degrees // 90)[:, :: -1 if mirrored else 1]
    for frame in video:
        assert frame.rgb.shape == upright.shape == (video.height, video.width, 3)
        assert get_max_patch_error(frame.rgb, upright) <= 6
        assert get_max_patch_error(convert_reference_rgb(*frame.yuv), upright) <= 6


def test_images_are_sorted_naturally_and_other_files_ignored(tmp_path):
    directory = tmp_path / "take [1]"
    directory.mkdir()
    for index, image in enumerate(generate_indexed_frames(12)):
        Image.fromarray(image).save(directory / f"Shot{index}.{['png', 'JPG', 'bmp', 'tif'][index % 4]}")
    for name in ("._Shot1.png", "Thumbs.db"):
        (directory / name).write_text("x")
    video = Video(directory, fps=4)
    assert [(frame.index, decode_frame_index(frame.rgb), frame.time) for frame in video] == [
        (n, n, n / 4) for n in range(12)
    ]
    assert (video.status, video.duration) == ("ok", 3)
    assert [decode_frame_index(frame.rgb) for frame in Video(tmp_path / "take*" / "*.png")] == [0, 4, 8]
    assert [frame.index for frame in Video(directory, fps=4, start=0.7, end=2.6, max_rate=2)] == [4, 6, 8, 10]


def test_large_images_keep_their_order_on_several_threads(tmp_path):
    unstill.set_threads(3)
    for index, image in enumerate(generate_indexed_frames(8, 500, 840)):
        Image.fromarray(image).save(tmp_path / f"{index}.jpg")
    assert [decode_frame_index(frame.rgb) for frame in Video(tmp_path)] == list(range(8))


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp"])
@pytest.mark.parametrize("mode", ["L", "P", "1", "RGB", "RGBA"])
def test_each_image_mode_matches_pillow(tmp_path, suffix, mode):
    image = Image.fromarray(PATCHES[:31, :45]).convert(mode)
    image.save(tmp_path / f"a.{suffix}")
    (frame,) = Video(tmp_path)
    assert np.array_equal(frame.rgb, image.convert("RGB"))
    assert frame.full_depth is None
    assert np.abs(frame.yuv.y - np.asarray(image.convert("L"), int)).max() <= 1


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_sixteen_bits_are_kept(tmp_path, suffix):
    depth = np.random.default_rng(0).integers(0, 65536, (9, 11), np.uint16)
    Image.fromarray(depth).save(tmp_path / f"a.{suffix}")
    assert np.array_equal(read_image(tmp_path / f"a.{suffix}"), np.dstack([depth] * 3))


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_each_jpeg_mode_matches_pillow(tmp_path, mode):
    Image.fromarray(PATCHES[:31, :45]).convert(mode).save(tmp_path / "a.jpg")
    assert (
        np.abs(read_image(tmp_path / "a.jpg") - np.asarray(Image.open(tmp_path / "a.jpg").convert("RGB"), int)).max()
        <= 1
    )


def test_exif_orientation_is_applied(tmp_path):
    tags = Image.Exif()
    tags[0x0112] = 6
    Image.fromarray(PATCHES).save(tmp_path / "a.jpg", exif=tags, quality=95)
    assert get_max_patch_error(read_image(tmp_path / "a.jpg"), np.rot90(PATCHES, -1)) <= 6


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_a_truncated_image_is_reported_and_others_keep_their_indices(tmp_path, suffix):
    for index, image in enumerate(generate_indexed_frames(4)):
        Image.fromarray(image).save(tmp_path / f"{index}.{suffix}")
    truncated_path = tmp_path / f"2.{suffix}"
    truncated_path.write_bytes(truncated_path.read_bytes()[: truncated_path.stat().st_size // 2])
    video = Video(tmp_path)
    assert [frame.index for frame in video] == [0, 1, 3]
    assert (video.status, video.gaps) == ("damaged", [(0.08, 0.12)])
    assert truncated_path.name in video.problems[0]


def save_stack(path, images):
    first, *rest = map(Image.fromarray, images)
    first.save(path, save_all=True, append_images=rest, lossless=True)
    return path


@pytest.mark.parametrize("suffix", ["tif", "png", "webp"])
def test_every_page_of_a_stack_is_a_frame(tmp_path, suffix):
    images = generate_indexed_frames(5)
    save_stack(tmp_path / f"2.{suffix}", images[3:])
    stack = save_stack(tmp_path / f"1.{suffix}", images[:3])
    assert np.array_equal([frame.rgb for frame in Video(stack)], images[:3])
    assert np.array_equal([frame.rgb for frame in Video(tmp_path, start=2, fps=1)], images[2:])


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("fraction", [0.5, 0.7, 0.95])
def test_a_truncated_16_bit_stack_yields_its_intact_pages(tmp_path, fraction):
    depths = np.random.default_rng(0).integers(0, 65536, (6, 30, 40), np.uint16)
    stack = save_stack(tmp_path / "a.tif", depths)
    stack.write_bytes(stack.read_bytes()[: int(stack.stat().st_size * fraction)])
    video = Video(stack)
    actual = [frame.full_depth[..., 0] for frame in video]
    assert 2 <= len(actual) < 6
    assert np.array_equal(actual, depths[: len(actual)])
    assert video.status == "damaged"


def test_stacks_and_single_images_mix_and_thumbnails_are_skipped(tmp_path):
    images = generate_indexed_frames(6)
    save_stack(tmp_path / "1.tif", images[:1])
    save_stack(tmp_path / "2.tif", [images[1], images[1, ::4, ::4], images[2], images[2, ::4, ::4]])
    Image.fromarray(images[3]).save(tmp_path / "3.bmp")
    save_stack(tmp_path / "4.png", images[4:])
    video = Video(tmp_path)
    assert np.array_equal([frame.rgb for frame in video], images)
    assert video.status == "ok"


def test_an_imagej_stack_without_page_headers_is_reported(tmp_path):
    Image.fromarray(PATCHES).save(tmp_path / "a.tif", description="ImageJ=1.54\nimages=900\n")
    video = Video(tmp_path)
    assert (len(list(video)), video.status) == (1, "damaged")


@pytest.mark.parametrize("value", [np.float32(0.5), np.int32(70_000)])
def test_samples_beyond_16_bits_are_refused(tmp_path, value):
    Image.fromarray(np.full((4, 4), value)).save(tmp_path / "a.tif")
    with pytest.raises(unstill.InputError, match="8 or 16 bits"):
        Video(tmp_path)


def test_corrupt_jpeg_data_is_reported_and_padding_is_not(tmp_path):
    Image.fromarray(generate_indexed_frames(1, 96, 96)[0]).save(tmp_path / "0.jpg")
    data = (tmp_path / "0.jpg").read_bytes()
    (tmp_path / "1.jpg").write_bytes(data[:-2] + bytes(20) + data[-2:])
    (tmp_path / "2.jpg").write_bytes(data[:-600] + data[-2:])
    video = Video(tmp_path)
    assert ([frame.index for frame in video], video.problems) == ([0, 1], ["2.jpg cannot be read as an image."])


def test_a_container_crop_is_applied(tmp_path):
    path = encode_video(
        tmp_path / "v.mov",
        [PATCHES] * 2,
        prepare=lambda stream: setattr(stream.codec_context, "sample_aspect_ratio", 1),
    )
    data = path.read_bytes()
    aperture = struct.pack(">I4s8i", 40, b"clap", 16, 1, 32, 1, 0, 1, 0, 1)
    offset = data.index(b"pasp") - 4
    data = bytearray(data[:offset] + aperture + data[offset:])
    for name in b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1":
        size_offset = data.rindex(name, 0, offset) - 4
        struct.pack_into(">I", data, size_offset, struct.unpack_from(">I", data, size_offset)[0] + len(aperture))
    path.write_bytes(data)
    for frame in Video(path):
        assert frame.rgb.shape == (32, 16, 3)
        assert get_max_patch_error(frame.rgb, PATCHES[:, 16:32]) <= 6


def test_a_thumbnail_page_is_skipped(tmp_path):
    assert len(list(Video(save_stack(tmp_path / "a.tif", [PATCHES, PATCHES[::4, ::4]])))) == 1
