"""The replacements against OpenCV itself. Where OpenCV's build fuses multiplies and adds, a few labels may differ."""

import copy
import itertools
import pickle
import platform

import numpy as np
import pytest

import unstill
from tests.models.mixture_references import create_multimodal_clip
from tests.synthetic_frames import get_data_directory
from unstill.opencv import createBackgroundSubtractorMOG2

cv2 = pytest.importorskip("cv2")

TOLERANCE = 0 if platform.machine() in ("x86_64", "AMD64") else 2e-3
CHANGED = {
    "History": 40, "NMixtures": 3, "BackgroundRatio": 0.7, "VarThreshold": 7.3, "VarThresholdGen": 11.1,
    "VarInit": 90.1, "VarMin": 60.3, "VarMax": 2.2, "ComplexityReductionThreshold": 0.31, "ShadowValue": 300,
    "ShadowThreshold": 0.3,
}  # fmt: skip
CLIP = create_multimodal_clip(120, 23, 51)


def create_pair(*arguments, **settings):
    subtractors = createBackgroundSubtractorMOG2(*arguments), cv2.createBackgroundSubtractorMOG2(*arguments)
    for subtractor, (name, value) in itertools.product(subtractors, settings.items()):
        getattr(subtractor, f"set{name}")(value)
    return subtractors


def assert_same(subtractors, call):
    ours, peer = (np.asarray(call(subtractor)) for subtractor in subtractors)
    assert (ours.shape, ours.dtype) == (peer.shape, peer.dtype)
    assert np.count_nonzero(ours != peer) <= TOLERANCE * ours.size


def read_parameters(subtractor):
    names = [name for name in dir(cv2.BackgroundSubtractorMOG2) if name.startswith("get") and "Image" not in name]
    return {name: getattr(subtractor, name)() for name in names}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "settings",
    [{}, CHANGED, {"DetectShadows": False, "NMixtures": 1}, {"NMixtures": 9, "ComplexityReductionThreshold": 0.8}],
)
def test_masks_and_background_equal_opencv(channels, settings):
    subtractors, frames = create_pair(**settings), CLIP if channels == 3 else CLIP[..., 0]
    assert_same(subtractors, lambda subtractor: [subtractor.apply(frame) for frame in frames])
    assert_same(subtractors, lambda subtractor: subtractor.getBackgroundImage())


def test_an_alpha_channel_changes_only_which_pixels_opencv_calls_shadow():
    opaque = np.concatenate([CLIP, np.full_like(CLIP[..., :1], 255)], axis=3)
    assert_same(create_pair(DetectShadows=False), lambda subtractor: [subtractor.apply(frame) for frame in opaque])
    assert_same(create_pair(), lambda subtractor: [subtractor.apply(frame) > 0 for frame in opaque])
    ours, peer = create_pair()
    differing = sum(np.count_nonzero(ours.apply(frame) != peer.apply(frame[..., :3].copy())) for frame in opaque)
    assert differing <= TOLERANCE * opaque[..., 0].size


def test_tuple_from_read_is_rejected_with_a_hint():
    with pytest.raises(unstill.UsageError, match="the frame alone"):
        createBackgroundSubtractorMOG2().apply((True, CLIP[0]))


def test_mixed_rates_and_parameter_changes_equal_opencv():
    rates = np.random.default_rng(0).choice([-1, 0, 0.003, 0.2, 0.9, 1, 2], len(CLIP), p=[0.19] * 5 + [0.025] * 2)
    # OpenCV misreads its own state after a change in the number of modes. We start again.
    changes = dict(zip(range(5, 105, 10), (item for item in CHANGED.items() if item[0] != "NMixtures"), strict=True))

    def run(subtractor):
        for n, (frame, rate) in enumerate(zip(CLIP, rates, strict=True)):
            if n in changes:
                getattr(subtractor, f"set{changes[n][0]}")(changes[n][1])
            yield subtractor.apply(frame, None, rate)

    assert_same(create_pair(), lambda subtractor: list(run(subtractor)))


@pytest.mark.parametrize(("dtype", "scale"), [("u2", 3), ("i2", -1), ("f4", 0.7), ("f4", 1 / 255), ("f8", 1.1)])
def test_other_types_are_not_scaled(dtype, scale):
    frames = (CLIP[:40].astype(float) * scale).astype(dtype)
    assert_same(create_pair(), lambda subtractor: [subtractor.apply(frame) for frame in frames])


def test_nan_and_infinity_are_treated_as_opencv_treats_them():
    frames = CLIP[:40].astype(np.float32)
    frames[10:14, :5], frames[20, 3:9] = np.nan, np.inf
    assert_same(create_pair(), lambda subtractor: [subtractor.apply(frame) for frame in frames])


def test_new_size_or_dtype_resets_the_model():
    frames = [*CLIP[:5], *CLIP[:5, :9], *CLIP[:5, :9, :, 0], *CLIP[:5, :9, :, :1], *CLIP[:5].astype("f4")]
    subtractors = create_pair()
    assert_same(subtractors, lambda subtractor: np.concatenate([subtractor.apply(frame) for frame in frames]))
    assert_same(subtractors, lambda subtractor: subtractor.getBackgroundImage())


@pytest.mark.parametrize(
    "call",
    [
        lambda apply, frame, known: apply(frame, knownForegroundMask=known),
        lambda apply, frame, known: apply(image=frame, knownForegroundMask=known, learningRate=0.1),
        lambda apply, frame, known: apply(frame, known, None, 0.1),
        lambda apply, frame, known: apply(frame, known, known.copy()),
        lambda apply, frame, known: apply(frame, known, fgmask=None),
        lambda apply, frame, known: apply(frame, known, None, learningRate=0.1),
        lambda apply, frame, known: apply(frame, known, 0.1),
        lambda apply, frame, known: apply(frame, known, learningRate=0.1),
        lambda apply, frame, known: apply(frame, known, None),
        lambda apply, frame, known: apply(frame, 0.1),
        lambda apply, frame, known: apply(None),
    ],
)
def test_each_way_to_call_apply_means_what_it_does_in_opencv(call):
    known = (CLIP[:30, ..., 0] > 180).astype(np.uint8)
    assert_same(
        create_pair(), lambda value: [call(value.apply, CLIP[n], flags.copy()) for n, flags in enumerate(known)]
    )


def test_changing_the_number_of_modes_resets_the_model():
    used, fresh = createBackgroundSubtractorMOG2(), create_pair(NMixtures=7)[1]
    used.apply(CLIP[-1])
    used.setNMixtures(7)
    assert_same((used, fresh), lambda subtractor: [subtractor.apply(frame) for frame in CLIP])


def test_result_is_written_to_a_matching_array():
    subtractor, mask, image = createBackgroundSubtractorMOG2(), np.zeros((23, 51), np.uint8), np.zeros_like(CLIP[0])
    assert subtractor.getBackgroundImage().size == 0
    assert subtractor.apply(CLIP[0], mask) is mask
    assert mask.all()
    assert subtractor.apply(CLIP[0], mask[1:]).shape == mask.shape
    assert subtractor.getBackgroundImage(image) is image
    assert (image == CLIP[0]).all()


@pytest.mark.parametrize(("arguments", "settings"), [((), {}), ((0, -1, False), {}), ((9, 16.1), {}), ((), CHANGED)])
def test_getters_equal_opencv(arguments, settings):
    ours, peer = create_pair(*arguments, **settings)
    assert read_parameters(ours) == read_parameters(peer)


def test_parameters_pass_through_opencv_file_storage_both_ways():
    ours, peer = create_pair(**CHANGED | {"VarThreshold": 7.5})
    for writer, reader in zip((ours, peer), reversed(create_pair()), strict=True):
        storage = cv2.FileStorage(".yml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
        writer.write(storage)
        storage = cv2.FileStorage(storage.releaseAndGetString(), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        reader.read(storage.root())
        assert read_parameters(reader) == read_parameters(writer)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda original: pickle.loads(pickle.dumps(original))])
def test_a_copy_resumes(duplicate):
    original = createBackgroundSubtractorMOG2()
    for frame in CLIP[:50]:
        original.apply(frame)
    assert_same((duplicate(original), original), lambda subtractor: [subtractor.apply(frame) for frame in CLIP[50:]])


@pytest.mark.parametrize(
    "call",
    [
        lambda subtractor: subtractor.setNMixtures(0),
        lambda subtractor: subtractor.setHistory(-3),
        lambda subtractor: subtractor.apply("frame.png"),
        lambda subtractor: subtractor.apply(CLIP),
        lambda subtractor: subtractor.apply(CLIP[0], knownForegroundMask=CLIP[0, 1:, :, 0]),
    ],
)
def test_invalid_calls_are_rejected(call):
    with pytest.raises(unstill.UsageError):
        call(createBackgroundSubtractorMOG2())


def test_mog2_model_equals_opencv_on_real_footage_after_its_empty_first_mask():
    capture = cv2.VideoCapture(str(get_data_directory() / "videos" / "vtest.avi"))
    frames = np.stack([capture.read()[1][::5, ::5] for _ in range(300)])
    peer, masks = cv2.createBackgroundSubtractorMOG2(), unstill.Mog2(channels="bgr").apply_batch(frames)
    assert not masks[0].any()
    assert_same((masks[1:], [peer.apply(frame) for frame in frames][1:]), lambda value: value)
