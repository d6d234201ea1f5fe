"""The knn model and its OpenCV replacement, against a plain reference and against OpenCV."""

import math
import pickle

import numpy as np
import pytest

import unstill
from tests.models.mixture_references import create_multimodal_clip
from tests.synthetic_frames import get_data_directory
from unstill.opencv import createBackgroundSubtractorKNN

cv2 = pytest.importorskip("cv2")

CLIP = create_multimodal_clip(120, 3, 19)
CHANGED = {
    "History": 60, "NSamples": 4, "kNNSamples": 3, "Dist2Threshold": 300.5, "ShadowValue": 90, "ShadowThreshold": 0.313,
}  # fmt: skip


def classify_pixel(pixel, rings, threshold, neighbours, darkest_shadow):
    """Return the label, and whether enough samples of either kind are near."""
    samples = [sample for ring in rings for sample in ring]
    near_flags = [flag for colour, flag in samples if ((pixel - colour) ** 2).sum() < threshold]
    label, shadow_count = 0 if sum(near_flags) >= neighbours else 255, 0
    for colour in (colour for colour, flag in samples if flag and label):
        if not colour.any():
            break
        ratio = pixel @ colour / (colour @ colour)
        shadow_count += darkest_shadow <= ratio <= 1 and ((ratio * colour - pixel) ** 2).sum() < threshold * ratio**2
    return 127 if shadow_count >= neighbours else label, len(near_flags) >= neighbours


def run_reference(pixels, group, history, ring_length, *thresholds):
    """Yield one pixel's labels. Its clocks start at the phases of its group of 16."""
    cycle = 2**24
    clocks = [group * int(cycle / 1.2207440846057596**power) % cycle for power in (1, 2, 3)]
    rings = [[(0 * pixels[0], False)] * ring_length for _ in clocks]
    for frame_number, pixel in enumerate(pixels, 1):
        label, is_dense = classify_pixel(pixel, rings, *thresholds)
        yield label
        ends = [int(math.log(weight, 1 - 1 / min(2 * frame_number, history))) + 1 for weight in (0.7, 0.4, 0.1)]
        oldest = [ring[clock // cycle % ring_length] for ring, clock in zip(rings, clocks, strict=True)]
        for index, (span, sample) in enumerate(zip(np.diff([0, *ends]), [(pixel, is_dense), *oldest], strict=False)):
            position = clocks[index] // cycle
            clocks[index] += math.ceil(cycle / (span // ring_length + 1))
            if clocks[index] // cycle > position:
                rings[index][position % ring_length] = sample


def create_pair(**settings):
    subtractors = createBackgroundSubtractorKNN(), cv2.createBackgroundSubtractorKNN()
    for subtractor in subtractors:
        for name, value in settings.items():
            getattr(subtractor, f"set{name}")(value)
    return subtractors


def read_parameters(subtractor):
    names = [name for name in dir(cv2.BackgroundSubtractorKNN) if name.startswith("get") and "Image" not in name]
    return {name: getattr(subtractor, name)() for name in names}


@pytest.mark.parametrize(("channels", "settings"), [(3, {}), (1, CHANGED | {"ShadowValue": 127})])
def test_masks_equal_the_reference(channels, settings):
    subtractor, frames = create_pair(**settings)[0], CLIP[..., :channels]
    masks = np.array([subtractor.apply(frame) for frame in frames]).reshape(len(frames), -1)
    names = "History", "NSamples", "Dist2Threshold", "kNNSamples", "ShadowThreshold"
    parameters = [getattr(subtractor, f"get{name}")() for name in names]
    pixels = frames.reshape(len(frames), -1, channels).astype(float)
    for index in range(0, masks.shape[1], 4):
        assert masks[:, index].tolist() == list(run_reference(pixels[:, index], index // 16, *parameters)), index
    assert set(np.unique(masks)) == {0, 127, 255}


@pytest.mark.parametrize("settings", [{}, {"kNNSamples": 3, "Dist2Threshold": 900, "ShadowThreshold": 0.3}])
@pytest.mark.parametrize("channels", [1, 3])
def test_masks_and_background_equal_opencv_when_every_frame_is_sampled(channels, settings):
    """With a short history every period is one frame, so OpenCV's random phases have no effect."""
    ours, peer = create_pair(History=4, **settings)
    for frame in np.ascontiguousarray(CLIP[..., :channels]):
        assert np.array_equal(ours.apply(frame), peer.apply(frame))
    assert np.array_equal(ours.getBackgroundImage(), peer.getBackgroundImage())


def test_model_equals_the_replacement_after_its_empty_first_masks():
    subtractor = createBackgroundSubtractorKNN()
    expected = np.array([subtractor.apply(frame) for frame in CLIP])
    assert expected[:4].all()
    expected[:4] = 0
    assert np.array_equal(unstill.Knn().apply_batch(CLIP), expected)


def test_rate_zero_freezes_and_rate_one_resets():
    subtractor, scene = createBackgroundSubtractorKNN(), np.full((4, 20), 60, np.uint8)
    assert [subtractor.apply(scene).any() for _ in range(6)] == [True] * 4 + [False] * 2
    assert all(subtractor.apply(scene + 100, learningRate=0).all() for _ in range(50))
    assert not pickle.loads(pickle.dumps(subtractor)).apply(scene).any()
    assert subtractor.apply(scene, knownForegroundMask=np.ones_like(scene)).all()
    assert subtractor.apply(scene, learningRate=1).all()


def test_every_method_exists_and_parameters_pass_through_a_file_both_ways(tmp_path):
    ours, peer = create_pair(**CHANGED)
    assert {name for name in dir(peer) if not name.startswith("_")} <= set(dir(ours))
    assert read_parameters(ours) == read_parameters(peer)
    for writer, reader in zip((ours, peer), reversed(create_pair()), strict=True):
        writer.save(path := str(tmp_path / "knn.yml"))
        storage = cv2.FileStorage(path, cv2.FILE_STORAGE_READ)
        reader.read(storage.getNode(writer.getDefaultName()))
        assert read_parameters(reader) == read_parameters(writer)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda subtractor: subtractor.apply(CLIP[0].astype(np.float32)), "uint8"),
        (lambda subtractor: subtractor.setNSamples(0), "nsamples"),
        (lambda subtractor: subtractor.setkNNSamples(256), "kNNSamples"),
        (lambda _: unstill.Knn(samples=1, neighbours=4), "neighbours is 4"),
    ],
)
def test_invalid_call_names_its_cause(call, cause):
    with pytest.raises(unstill.UsageError, match=cause):
        call(createBackgroundSubtractorKNN())


@pytest.mark.slow
@pytest.mark.parametrize("video", ["baseline/highway", "ucsd/freeway"])
def test_f_is_within_a_hundredth_of_opencv(video):
    models = [createBackgroundSubtractorKNN, cv2.createBackgroundSubtractorKNN]
    ours, peer = (
        model.overall.f for model in unstill.evaluate(get_data_directory() / "labelled" / video, models).models
    )
    assert ours == pytest.approx(peer, abs=0.01)
