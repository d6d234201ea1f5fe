import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from unstill.evaluation import track_metrics
from unstill.tracking.track_io import create_tracks
from unstill.tracking.tracks import Tracks

COLUMNS = "frame", "id", "x", "y", "width", "height"


def generate_sequence(seed):
    """Return crowded ground truth, and a result with noise, duplicates, id switches, misses and empty frames."""
    rng, truth, result = np.random.default_rng(seed), [], []
    for id in range(8):
        frames = np.arange(start := rng.integers(30), start + rng.integers(1, 40))
        positions = rng.uniform(0, 50, 2) + rng.normal(0, 2, (len(frames), 2)).cumsum(axis=0)
        rows = np.column_stack([frames, np.full(len(frames), id), positions, np.full((len(frames), 2), 30)])
        truth.append(rows[rng.random(len(rows)) < 0.95])
        for copy_index in range(rng.integers(3)):
            noisy = rows + np.pad(rng.normal(0, 3, (len(rows), 4)), ((0, 0), (2, 0)))
            noisy[:, 1] = 1000 * copy_index + 100 * id + np.cumsum(rng.random(len(rows)) < 0.1)
            result.append(noisy[(rng.random(len(rows)) < 0.9) & (frames % 11 != 5)])
    tables = (dict(zip(COLUMNS, rng.permutation(np.concatenate(rows)).T, strict=True)) for rows in (truth, result))
    return [create_tracks(table | {"time": table["frame"]}) for table in tables]


def compute_iou(first, second):
    intersection = np.prod((np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])).clip(0))
    return intersection / (np.prod(first[2:] - first[:2]) + np.prod(second[2:] - second[:2]) - intersection)


def count_clear_matches(true_frames, result_frames):
    """Reference for CLEAR. Only the previous frame's matches are preferred; motrics also prefers older ones."""
    hit_count, switch_count, previous_matches, last_matches = 0, 0, {}, {}
    for truth, result in zip(true_frames, result_frames, strict=True):
        if len(truth) and len(result):
            ious = np.array([[compute_iou(a, b) for b in result.xyxy] for a in truth.xyxy])
            is_continued = np.array([[previous_matches.get(a) == b for b in result.ids] for a in truth.ids])
            pairs = zip(
                *linear_sum_assignment((ious + 1000 * is_continued) * (ious >= 0.5), maximize=True), strict=True
            )
            previous_matches = {truth.ids[a]: result.ids[b] for a, b in pairs if ious[a, b] >= 0.5}
            hit_count += len(previous_matches)
            switch_count += sum(last_matches.get(a, b) != b for a, b in previous_matches.items())
            last_matches |= previous_matches
    return hit_count, switch_count


@pytest.mark.parametrize("seed", range(12))
def test_scores_match_reference_implementations(seed, monkeypatch):
    motrics = pytest.importorskip("motrics")
    if seed % 2:  # exercises the sparse solver and the block boundaries
        monkeypatch.setattr(track_metrics, "_MAX_DENSE_CELLS", 12)
        monkeypatch.setattr(track_metrics, "_PAIRS_PER_BLOCK", 50)
    truth, result = generate_sequence(seed)
    sequences = [[Tracks(tracks.rows[tracks.rows["frame"] == n]) for n in range(70)] for tracks in (truth, result)]
    motrics_frames = [
        motrics.Frames(
            ids=[frame.ids.tolist() for frame in frames], boxes=[frame.xyxy.astype(float) for frame in frames]
        )
        for frames in sequences
    ]

    actual, expected = track_metrics.compute_track_scores(truth, result), motrics.evaluate(*motrics_frames)

    assert (len(truth) - actual.missed_boxes, actual.switches) == count_clear_matches(*sequences)
    assert (actual.idf1, actual.hota) == pytest.approx((expected.identity.idf1, expected.hota.hota))
