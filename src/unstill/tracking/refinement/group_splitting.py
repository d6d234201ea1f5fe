"""Splitting of groups whose members never separate, by the expected object size."""

import numpy as np

from unstill.tracking.dtypes import SILHOUETTE_COLUMNS
from unstill.tracking.refinement.arrays import (
    compute_sizes,
    compute_track_means,
    concatenate_records,
    get_track_offsets,
    sort_observations,
)
from unstill.tracking.refinement.dtypes import DIVIDED, Recording

_MIN_GROUP_AREA = 1.6  # relative to one object
_MAX_MEMBER_COUNT = 4
_MAX_SAMPLE_COUNT = 2000
_SIZE_TOLERANCE = 1.3  # of a row of objects, across the row
_MAX_CUT_THICKNESS = 0.85  # of the silhouette between two objects, relative to that at their centres
_UPRIGHT_ASPECT_RATIO = 0.6


def split_groups(observations: np.ndarray, recording: Recording) -> np.ndarray:
    """Replace each tracklet that has the size and the silhouette of a row of objects by one tracklet for each."""
    area_ratios = compute_track_means(observations, recording.size_model.compute_area_ratios(observations))
    offsets, is_kept = get_track_offsets(observations), np.ones(len(observations), bool)
    parts: list[np.ndarray] = []
    samples = observations[:: len(observations) // _MAX_SAMPLE_COUNT + 1]
    for track in np.flatnonzero(area_ratios > _MIN_GROUP_AREA):
        span = slice(offsets[track], offsets[track + 1])
        for axis in range(2):
            member_count = _count_members(observations[span], recording, axis)
            if member_count > 1 and _has_single_peers(observations[span], samples, axis):
                expected_lengths = recording.size_model.predict_sizes(observations["box"][span])[:, axis]
                for part in divide_tracklet(observations[span], axis, member_count, expected_lengths):
                    part["track"] = len(offsets) + len(parts)
                    parts.append(part)
                is_kept[span] = False
                break
    return sort_observations(concatenate_records([observations.compress(is_kept), *parts]))


def _count_members(tracklet: np.ndarray, recording: Recording, axis: int) -> int:
    """The number of objects in a row along `axis`. A single large object, such as a lorry among cars, gives 1."""
    size_ratios = np.median(
        compute_sizes(tracklet["box"]) / recording.size_model.predict_sizes(tracklet["box"]), axis=0
    )
    area_ratio = np.median(recording.size_model.compute_area_ratios(tracklet)) / size_ratios[1 - axis] ** 2
    member_count = int(area_ratio + 2 - _MIN_GROUP_AREA)
    if not (1 / _SIZE_TOLERANCE < size_ratios[1 - axis] < _SIZE_TOLERANCE and 1 < member_count <= _MAX_MEMBER_COUNT):
        return 1
    silhouettes = recording.regions["silhouette"][tracklet["region"][:: len(tracklet) // 100 + 1]]
    profile = (silhouettes[..., None] >> np.arange(SILHOUETTE_COLUMNS, dtype=np.uint32) & 1).mean(axis=(0, 1 + axis))
    positions = np.arange(1, 2 * member_count) / (2 * member_count) * len(profile) - 0.5
    thicknesses = np.interp(positions, np.arange(len(profile)), profile)
    # Upright objects have the same width from all directions, so twice that width is evidence enough of a pair.
    is_upright_pair = axis == 0 and member_count == 2 and recording.size_model.aspect_ratio < _UPRIGHT_ASPECT_RATIO
    max_thickness = (1.05 if is_upright_pair else _MAX_CUT_THICKNESS) * thicknesses[::2].mean()
    return member_count if thicknesses[1::2].mean() <= max_thickness else 1


def _has_single_peers(tracklet: np.ndarray, samples: np.ndarray, axis: int) -> bool:
    """Whether other tracks show objects of the same extent across `axis` and of much less area.

    The size model alone is not enough, because it extrapolates to positions at which it has seen no single object.
    """
    extents = compute_sizes(tracklet["box"])[:, 1 - axis]
    extent, density = np.median(extents), np.median(tracklet["area"] / extents**2)
    sample_extents = compute_sizes(samples["box"])[:, 1 - axis]
    is_peer = (abs(np.log(sample_extents / extent)) < np.log(_SIZE_TOLERANCE)) & (
        samples["track"] != tracklet["track"][0]
    )
    is_single = samples["area"] / sample_extents**2 < density / _MIN_GROUP_AREA
    return bool(np.count_nonzero(is_peer & is_single) >= max(0.2 * np.count_nonzero(is_peer), 5))


def divide_tracklet(
    tracklet: np.ndarray, axis: int, member_count: int, expected_lengths: np.ndarray | float
) -> list[np.ndarray]:
    """Return one copy for each member, with boxes evenly spaced along `axis` that together span the original."""
    lengths = compute_sizes(tracklet["box"])[:, axis]
    part_lengths = np.clip(expected_lengths, lengths / member_count, lengths)
    parts = [tracklet.copy() for _ in range(member_count)]
    for member, part in enumerate(parts):
        part["box"][:, axis] += (lengths - part_lengths) * member / (member_count - 1)
        part["box"][:, 2 + axis] = part["box"][:, axis] + part_lengths
        part["origin"], part["area"] = DIVIDED, tracklet["area"] / member_count
    return parts
