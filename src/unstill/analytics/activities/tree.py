"""The binary tree of classes. Each split fits a two-class mixture to the co-occurrence of prototypes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unstill.analytics.activities.codebook import compute_co_occurrence

type Tree = "int | tuple[Tree, Tree]"

MIN_CLASS_SIZE = 4
_MAX_DEPTH, _RESTART_COUNT, _EM_ITERATIONS = 7, 4, 50
_EPSILON = 1e-9


@dataclass(frozen=True, eq=False)
class _Leaf:
    members: np.ndarray
    profile: np.ndarray


def fit_two_class_mixture(co_occurrence: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Fit priors (2,) and distributions (prototypes, 2) to a co-occurrence matrix by expectation-maximisation."""
    fits = []
    for _ in range(_RESTART_COUNT):
        # Initialise one class from a random prototype's row: a uniform initialisation is a fixed point.
        marginal = co_occurrence.sum(axis=1, dtype=float)
        seed_row = co_occurrence[rng.choice(len(co_occurrence), p=marginal / marginal.sum())]
        mass = np.stack([seed_row / seed_row.sum(), marginal], axis=1) * rng.uniform(0.9, 1.1, (len(co_occurrence), 2))
        mass += 0.1 * marginal[:, None]
        for _ in range(_EM_ITERATIONS):
            distributions = mass / mass.sum(axis=0)
            predicted = mass @ distributions.T + _EPSILON
            mass = mass * ((co_occurrence / predicted) @ distributions) + _EPSILON
        fits.append((float((co_occurrence * np.log(predicted)).sum()), mass))
    _, mass = max(fits, key=lambda fit: fit[0])
    return mass.sum(axis=0) / mass.sum(), mass / mass.sum(axis=0)


def cluster_tracks(counts: sparse.csr_array, profiles: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, Tree]:
    """Return each track's class, from 1 for the largest, and the tree of those numbers.

    Two tracks or classes are similar when their `profiles` differ by less than 1 in every component.
    """
    min_size = max(MIN_CLASS_SIZE, len(profiles) // 500)
    leaves: list[_Leaf] = []

    def split_node(members: np.ndarray, depth: int) -> Tree:
        profile = np.median(profiles[members], axis=0)
        outlier_count = np.count_nonzero(abs(profiles[members] - profile).max(axis=1) > 1)
        if depth < _MAX_DEPTH and len(members) >= 2 * min_size and outlier_count >= min_size:
            used = np.unique(counts[members].indices)
            priors, distributions = fit_two_class_mixture(
                compute_co_occurrence(member_counts := counts[members][:, used]), rng
            )
            is_second = (member_counts @ np.log(distributions + 1e-5) + np.log(priors)).argmax(axis=1) == 1
            if min_size <= np.count_nonzero(is_second) <= len(members) - min_size:
                return split_node(members[~is_second], depth + 1), split_node(members[is_second], depth + 1)
        leaves.append(_Leaf(members, profile))
        return len(leaves) - 1

    tree = split_node(np.arange(len(profiles)), 0)
    groups = sorted(_group_similar_leaves(leaves), key=lambda group: -sum(len(leaves[n].members) for n in group))
    classes = np.zeros(len(profiles), int)
    for number, group in enumerate(groups, 1):
        for leaf in group:
            classes[leaves[leaf].members] = number
    return classes, _prune_tree(tree, {group[0]: number for number, group in enumerate(groups, 1)}) or 1


def _group_similar_leaves(leaves: list[_Leaf]) -> list[list[int]]:
    """Return groups of leaf indices, each with its largest leaf first."""
    groups: list[list[int]] = []
    for leaf in sorted(range(len(leaves)), key=lambda n: -len(leaves[n].members)):
        distances = [abs(leaves[leaf].profile - leaves[group[0]].profile).max() for group in groups]
        if min(distances, default=1) < 1:
            groups[int(np.argmin(distances))].append(leaf)
        else:
            groups.append([leaf])
    return groups


def _prune_tree(tree: Tree, numbers: dict[int, int]) -> Tree | None:
    if isinstance(tree, int):
        return numbers.get(tree)
    first, second = (_prune_tree(branch, numbers) for branch in tree)
    return (first, second) if first and second else first or second
