"""The permutation test for two medians, as in Arbabshirani 2018."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

PERMUTATIONS = 100_000


def _place_of(rng: Generator, k: Any, members: Any, others: Any) -> NDArray[np.int64]:
    """Where, counting from 1, the k-th member stands in a shuffled row of members and others."""
    share = rng.beta(k, members - k + 1, size=PERMUTATIONS)
    return np.asarray(k + rng.binomial(others, share))


def median_p_value(first: ArrayLike, second: ArrayLike, *, seed: int = 0) -> float:
    """Two-sided, on the difference of the lower medians.

    A permutation matters only through where each group's median falls in the sorted pool. Those
    places are beta-binomial, so they are drawn directly, however many studies there are.
    """
    a, b = np.sort(first), np.sort(second)
    pool, rng = np.sort(np.concatenate([a, b])), np.random.default_rng(seed)
    middle_a, middle_b = (len(a) + 1) // 2, (len(b) + 1) // 2
    place_a = _place_of(rng, middle_a, len(a), len(b))
    b_below = place_a - middle_a
    is_below = middle_b <= b_below
    place_b = np.where(is_below, 0, place_a) + _place_of(
        rng,
        np.where(is_below, middle_b, middle_b - b_below),
        np.where(is_below, b_below, len(b) - b_below),
        np.where(is_below, middle_a - 1, len(a) - middle_a),
    )
    observed = abs(a[middle_a - 1] - b[middle_b - 1])
    as_extreme = np.count_nonzero(np.abs(pool[place_a - 1] - pool[place_b - 1]) >= observed)
    return (int(as_extreme) + 1) / (PERMUTATIONS + 1)
