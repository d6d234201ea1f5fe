"""The picture models and the texture model in plain NumPy, a frame at a time. Each yields boolean masks."""

import numpy as np
from scipy import ndimage


def to_grey(pixels):
    return pixels @ np.array([77, 150, 29]) / 256 if pixels.ndim == 3 else pixels


def compute_difference_mask(frame, image, threshold=25, distance="largest"):
    change = frame.astype(float) - image
    return (abs(to_grey(change)) if distance == "grey" else np.atleast_3d(abs(change)).max(axis=2)) > threshold


def run_plate(frames, plate, **parameters):
    return (compute_difference_mask(frame, plate, **parameters) for frame in frames)


def run_difference(frames, **parameters):
    return (compute_difference_mask(frame, frames[max(n - 1, 0)], **parameters) for n, frame in enumerate(frames))


def run_median(frames, step=1, **parameters):
    image = frames[0].astype(float)
    for frame in frames:
        yield compute_difference_mask(frame, image, **parameters)
        image += np.clip(frame - image, -step, step)


def run_hybrid(frames, empty, radius, smallest, active_share, active_frames, hold_frames):
    fired = list(run_difference([empty, *frames]))[1:]
    stored, moved_at = np.zeros(frames.shape[1:3], bool), np.zeros(frames.shape[1:3])
    for n, mask in enumerate(run_plate(frames, empty)):
        labels, count = ndimage.label(ndimage.grey_opening(mask, (2 * radius + 1,) * 2), np.ones((3, 3)))
        active, before, stored = np.any(fired[max(n - active_frames + 1, 0) : n + 1], axis=0), stored, stored & False
        for region in (labels == label for label in range(1, count + 1)):
            if region.mean() < smallest:
                continue
            if active[region].mean() >= active_share:
                stored[region], moved_at[region] = True, n
            elif before[region].mean() >= 0.5 and n - (last := moved_at[region & before].max()) <= hold_frames:
                stored[region], moved_at[region] = True, last
        yield stored


def _extract_patches(plane):
    padded, (height, width) = np.pad(plane, 1, mode="edge"), plane.shape
    return np.stack([padded[y : y + height, x : x + width] for y in range(3) for x in range(3)], axis=-1)


def _compute_features(frame, tolerance):
    """Bits (H, W, 16), hue and saturation as complex numbers (H, W, 9), and intensity (H, W, 1)."""
    grey = to_grey(frame.astype(float))
    differences = np.delete(_extract_patches(grey), 4, axis=-1) - grey[..., None]
    colour = np.zeros(grey.shape, complex)
    if frame.ndim == 3:
        hue = np.angle(frame @ np.exp(2j * np.pi * np.arange(3) / 3))
        colour = np.ptp(frame, axis=2) / np.maximum(frame.max(axis=2), 64) * np.exp(1j * hue)
    return (
        np.dstack([differences > tolerance, differences < -tolerance]) * 1.0,
        _extract_patches(colour),
        grey[..., None] / 255,
    )


def run_texture(frames, model):
    """Also yields the weights (K, H, W)."""
    limits = np.array([model.texture_threshold, model.colour_threshold, model.intensity_threshold])
    stored = [np.zeros((model.modes, *feature.shape), feature.dtype) for feature in _compute_features(frames[0], 0)]
    weights, numbers = np.zeros(stored[0].shape[:3]), np.arange(model.modes)[:, None, None]
    spreads = np.zeros((*weights.shape, 3))
    for count, frame in enumerate(frames, 1):
        current, rate = _compute_features(frame, model.tolerance), max(model.rate, 1 / count)
        distances = np.stack([abs(new - old).mean(axis=-1) for new, old in zip(current, stored, strict=True)], axis=-1)
        by_colour = distances[..., 1 if frame.ndim == 3 else 2]
        key = {"joint": (distances / limits).sum(axis=-1), "texture": distances[..., 0], "colour": by_colour}
        picked = np.where(weights > 0, key[model.pick], np.inf).argmin(axis=0)
        thresholds = np.clip(2.5 * np.sqrt(spreads), limits / 2, limits * 1.5) if model.adaptive else limits
        match = (numbers == picked) & (weights > 0) & (distances < thresholds).all(axis=-1)
        picked_weight = (weights * (numbers == picked)).sum(axis=0)
        cumulative_weight = (
            weights * ((weights > picked_weight) | ((weights == picked_weight) & (numbers < picked)))
        ).sum(axis=0)
        is_background = match.any(axis=0) & ((cumulative_weight <= model.background_share) | (model.decision == "any"))
        new = (numbers == weights.argmin(axis=0)) & ~match.any(axis=0)
        weights = np.where(new, model.rate, (1 - rate) * weights + rate * match)
        weights /= weights.sum(axis=0)
        for value, old in zip(current, stored, strict=True):
            old += (rate * match + new)[..., None] * (value - old)
        spreads += rate * match[..., None] * (distances**2 - spreads)
        spreads[new] = (limits / 2.5) ** 2
        yield ~is_background & (count > 1), weights
