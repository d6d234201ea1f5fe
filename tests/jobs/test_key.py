import av
import numpy as np
import pytest
from PIL import Image

import unstill
from tests.commands import run_command
from tests.encoding import decode_frame_index, encode_video, find_loud_times, generate_indexed_frames
from tests.synthetic_frames import compute_iou, generate_moving_block_clip

FRAMES, TRUTH = generate_moving_block_clip(50, 96, 160, enters=-9, step=2, colour=(220, 200, 60))
EMPTY = generate_moving_block_clip(1, 96, 160)[0][0]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return encode_video(tmp_path_factory.mktemp("key") / "in.mp4", FRAMES, sound=("aac", 2))


def read_pngs(directory):
    return np.stack([Image.open(path) for path in sorted(directory.glob("key*.png"))])


@pytest.mark.parametrize("model", [None, "plate"])
@pytest.mark.parametrize("plate", [None, "plate.png", "plate.mp4"])
def test_an_actor_in_the_first_frame_is_extracted(clip, tmp_path, model, plate):
    Image.fromarray(EMPTY).save(tmp_path / "plate.png")
    encode_video(tmp_path / "plate.mp4", [EMPTY] * 5)
    result = unstill.key(clip, tmp_path / "out", model=model, plate=plate and tmp_path / plate)
    rgba = read_pngs(tmp_path / "out")
    assert np.abs(result.plate - EMPTY.astype(int)).mean() < 4
    assert compute_iou(rgba[0, ..., 3] > 127, TRUTH[0]) > 0.85
    assert compute_iou(rgba[..., 3] > 127, TRUTH) > 0.85
    assert np.median(rgba[TRUTH], axis=0) == pytest.approx([220, 200, 60, 255], abs=5)


@pytest.mark.parametrize(("name", "codec"), [("out.mov", "prores"), ("out.webm", "vp9")])
def test_a_video_with_alpha_keeps_the_audio(clip, tmp_path, name, codec):
    assert run_command("key", clip, "-o", tmp_path / name, "--model", "plate", "-q") == (0, "", "")
    with av.open(tmp_path / name) as container:
        assert container.streams.video[0].codec_context.name == codec
    assert find_loud_times(tmp_path / name).min() == pytest.approx(1, abs=0.05)
    assert len(list(unstill.Video(tmp_path / name))) == 50


@pytest.mark.parametrize("colour", ["#00b140", "00B140", "0,177,64", "rgb(0, 177, 64)", (0, 177, 64)])
def test_the_background_may_be_a_colour(clip, tmp_path, colour):
    unstill.key(clip, tmp_path, over=colour, model="plate", plate=EMPTY, end=0.1)
    assert np.median(read_pngs(tmp_path)[0][~TRUTH[0]], axis=0).tolist() == [0, 177, 64]
    assert np.median(read_pngs(tmp_path)[0][TRUTH[0]], axis=0) == pytest.approx([220, 200, 60], abs=5)


def test_a_background_image_fills_the_frame_and_is_cropped_about_its_centre(clip, tmp_path):
    tall = np.zeros((300, 100, 3), np.uint8)
    tall[115:185] = 10, 20, 250
    Image.fromarray(tall).save(tmp_path / "tall.png")
    unstill.key(clip, tmp_path / "out", over=tmp_path / "tall.png", model="plate", plate=EMPTY, end=0.1)
    assert np.abs(read_pngs(tmp_path / "out")[:, :, 80:] - np.array([10, 20, 250])).max() <= 2


def test_a_background_video_plays_at_its_own_speed_and_loops(clip, tmp_path):
    background_video = encode_video(tmp_path / "back.mp4", generate_indexed_frames(4, 48, 80), fps=5)
    unstill.key(clip, tmp_path / "out", over=background_video, model="plate")
    assert [decode_frame_index(image) for image in read_pngs(tmp_path / "out")] == [n // 5 % 4 for n in range(50)]


def encode_hdr(path, transfer):
    """The actor's green channel is a ramp of 10-bit steps, which 8 bits would reduce to a quarter as many."""

    def set_tags(stream):
        stream.codec_context.color_primaries, stream.codec_context.color_trc = 9, transfer

    frames = FRAMES[:3] * np.uint16(257)
    ramp = np.broadcast_to((50_000 + 64 * np.arange(96))[:, None], TRUTH[:3].shape)
    frames[..., 1][TRUTH[:3]] = ramp[TRUTH[:3]]
    return encode_video(path, frames, codec="ffv1", layout="gbrp16le", prepare=set_tags), frames


@pytest.mark.parametrize(
    ("name", "over", "tolerance"), [("a.mov", None, 60), ("a.mkv", None, 0), ("pngs", None, 0), ("a.mp4", "black", 400)]
)
def test_ten_bits_and_hdr_tags_are_kept(tmp_path, name, over, tolerance):
    source, frames = encode_hdr(tmp_path / "in.mkv", transfer=18)
    unstill.key(source, tmp_path / name, model="plate", plate=EMPTY, over=over)
    video = unstill.Video(tmp_path / name)
    errors = np.abs(np.array([frame.full_depth for frame in video], int) - frames)[TRUTH[:3]]
    assert np.median(errors[:, 1]) <= tolerance
    assert (video.colour_tags[:2], video.bit_depth >= 10) == ((9, 18), True)


@pytest.mark.parametrize(("transfer", "expected"), [(16, 0.58), (18, 0.75)])
def test_a_white_background_has_the_reference_white_of_hdr(tmp_path, transfer, expected):
    unstill.key(
        encode_hdr(tmp_path / "in.mkv", transfer)[0], tmp_path / "out", model="plate", plate=EMPTY, over="white"
    )
    assert next(iter(unstill.Video(tmp_path / "out"))).full_depth[0, -1] / 65535 == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("has_cut", [False, True])
def test_the_plate_of_a_range_uses_other_footage_of_the_same_view(tmp_path, has_cut):
    before = np.roll(EMPTY, 7, axis=(0, 1)) if has_cut else EMPTY
    standing = [FRAMES[20]] * 10
    source = encode_video(tmp_path / "in.mp4", [before] * 40 + (list(FRAMES[10:40:3]) if has_cut else standing), fps=5)
    result = unstill.key(source, tmp_path / "out", model="plate", start=8)
    assert np.abs(result.plate - EMPTY.astype(int))[TRUTH[20]].mean() < 4


@pytest.mark.parametrize("plate", [EMPTY / 255, EMPTY[..., 0]])
def test_a_plate_of_the_wrong_dtype_or_shape_is_refused(clip, tmp_path, plate):
    with pytest.raises(unstill.UsageError, match=rf"uint8 array of \(height, width, 3\), not {plate.dtype} \(96, 160"):
        unstill.key(clip, tmp_path, plate=plate)


def test_a_still_video_gives_transparent_frames(tmp_path):
    unstill.key(encode_video(tmp_path / "in.mp4", generate_moving_block_clip(20, enters=99)[0]), tmp_path / "out")
    assert read_pngs(tmp_path / "out").shape == (20, 48, 80, 4)
    assert not read_pngs(tmp_path / "out")[..., 3].any()


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("-o out.mp4", 2, "cannot be transparent"),
        ("-o out.mp4 --over grene", 2, "'grene' is not a file, nor a colour"),
        ("-o out.mp4 --over 0,0,300", 2, "from 0 to 255"),
        ("-o out.mp4 --over beach.jpg", 1, "beach.jpg does not exist"),
        ("-o out.mov --plate small.mp4", 2, "160x96, as the video is, not 96x48"),
        ("-o small.mp4 --over small.mp4", 2, "would replace the input"),
    ],
)
def test_a_usage_error_names_its_cause_and_writes_nothing(clip, tmp_path, monkeypatch, arguments, status, cause):
    monkeypatch.chdir(tmp_path)
    encode_video(tmp_path / "small.mp4", generate_indexed_frames(2))
    outcome = run_command("key", clip, *arguments.split())
    assert (outcome.status, [path.name for path in tmp_path.iterdir()]) == (status, ["small.mp4"])
    assert cause in outcome.err
