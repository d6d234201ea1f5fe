"""Vector quantisation of observations, co-occurrence of the prototypes within tracks, and anomaly scores."""

import math
import warnings

import numpy as np
from scipy import sparse
from scipy.cluster.vq import kmeans2

_TRAINING_SAMPLES = 40_000
_TRACKS_PER_BLOCK = 2000
_MIN_DEVIATION = 0.02


def quantise_features(features: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the nearest prototype to each observation (N, samples, features), and its Mahalanobis distance."""
    flat = features.reshape(-1, features.shape[2])
    prototype_count = min(max(round(4 * math.sqrt(len(features))), 24), 400)
    training = flat[rng.permutation(len(flat))[:_TRAINING_SAMPLES]]
    with warnings.catch_warnings(action="ignore"):  # an empty cluster is harmless
        prototypes, _ = kmeans2(training, training[:prototype_count], iter=12, minit="matrix")
    precisions = _estimate_precisions(training, _find_nearest(training, prototypes), prototypes)
    codes, residuals = np.empty(len(flat), np.int32), np.empty(len(flat), np.float32)
    for start in range(0, len(flat), _TRAINING_SAMPLES):
        block = slice(start, start + _TRAINING_SAMPLES)
        codes[block] = nearest = _find_nearest(flat[block], prototypes)
        residuals[block] = _compute_mahalanobis(flat[block] - prototypes[nearest], precisions[nearest])
    return codes.reshape(features.shape[:2]), residuals.reshape(features.shape[:2])


def _find_nearest(points: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
    """Equivalent to SciPy's `vq`, but faster: one matrix product for each block that fits in the CPU cache."""
    weights = np.vstack([-2 * prototypes.T, np.square(prototypes).sum(axis=1)])
    blocks = np.array_split(np.pad(points, ((0, 0), (0, 1)), constant_values=1), len(points) // 256 + 1)
    return np.concatenate([(block @ weights).argmin(axis=1) for block in blocks])


def _estimate_precisions(training: np.ndarray, codes: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
    """Estimate each prototype's inverse covariance from its inliers. Clusters are elongated along lanes."""
    offsets, feature_count = training - prototypes[codes], prototypes.shape[1]
    products, is_inlier = offsets[:, :, None] * offsets[:, None, :], np.ones(len(codes), bool)
    for _ in range(4):
        sums = np.zeros((len(prototypes), feature_count, feature_count), np.float32)
        np.add.at(sums, codes[is_inlier], products[is_inlier])
        member_counts = np.bincount(codes[is_inlier], minlength=len(prototypes))[:, None, None]
        precisions = np.linalg.inv(
            sums / np.maximum(member_counts, 1) + _MIN_DEVIATION**2 * np.eye(feature_count)
        ).astype(np.float32)
        distances = _compute_mahalanobis(offsets, precisions[codes])
        is_inlier = distances <= np.quantile(distances, 0.93)
    return precisions


def _compute_mahalanobis(offsets: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ni,nij,nj->n", offsets, precisions, offsets).clip(0))


def compute_histograms(codes: np.ndarray) -> sparse.csr_array:
    """Count the prototypes in each track, as (N, prototypes)."""
    track_indices = np.repeat(np.arange(len(codes)), codes.shape[1])
    return sparse.coo_array((np.ones(codes.size, np.float32), (track_indices, codes.ravel()))).tocsr()


def compute_co_occurrence(counts: sparse.csr_array) -> np.ndarray:
    """Return the probability of each pair of prototypes when two observations are drawn from one track."""
    pairs = (counts.T @ counts).toarray() - np.diag(counts.sum(axis=0))
    return pairs / pairs.sum()


def compute_unusualness(codes: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Return each track's anomaly score, in nats above the median track.

    An observation scores high if few other tracks contain its prototype together with the rest of its track's, or if
    its residual is large. A track's score is the mean of its higher-scoring half.
    """
    presence = compute_histograms(codes).sign()
    rarity = -np.log(
        np.maximum((presence.T @ presence).toarray(), 1) - 0.5
    )  # excludes the track itself; smoothed by 0.5
    scores = []
    normal_residual = max(float(np.quantile(residuals, 0.9)), 1.0)
    for start in range(0, len(codes), _TRACKS_PER_BLOCK):
        block = slice(start, start + _TRACKS_PER_BLOCK)
        surprise = rarity[codes[block, :, None], codes[block, None, :]].mean(axis=2)
        surprise += 3 * np.log(np.maximum(residuals[block] / normal_residual, 1))
        scores.append(np.sort(surprise, axis=1)[:, codes.shape[1] // 2 :].mean(axis=1))
    all_scores = np.concatenate(scores).astype(float)
    return all_scores - np.median(all_scores)
