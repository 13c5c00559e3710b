"""How the locator's opinions are put together, with networks that answer as they are told."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.special import expit

from ichtriage.imaging.head import SIZE, Head, windowed
from ichtriage.inference.locator import SECOND_LOOKS, Search

SLABS = 4 * SECOND_LOOKS


def network(logit_of):
    def run(slabs):
        return logit_of(slabs[:, 1:2, ::2, ::2]), np.zeros((1, 5), np.float32)

    return run


def search(pool, grey, scout, other):
    head = Head(grey, np.ones((len(grey), SIZE // 2, SIZE // 2), bool), np.full(len(grey), 5.0))
    return Search(head, pool, network(other), scout and network(scout))


def located(grey, scout, other):
    with ThreadPoolExecutor(2) as pool:
        return search(pool, grey, scout, other).whole()


def test_the_scouts_word_alone_never_decides():
    grey = np.full((SLABS, SIZE, SIZE), 100, np.uint8)
    location = located(grey, lambda x: np.full_like(x, 3), lambda x: np.full_like(x, -9))
    assert location.score == pytest.approx(expit(-1))


def test_the_mirrored_opinion_marks_the_same_side():
    grey = np.full((SLABS, SIZE, SIZE), 12, np.uint8)
    grey[7, 100:120, 180:200] = 255
    location = located(grey, lambda x: 12 * x - 6, lambda x: 12 * x - 6)
    assert location.key_slab == 7
    assert location.blood[7, 50:60, 90:100].min() == pytest.approx(6)
    assert location.blood[7, :, : SIZE // 4].max() < -5


def numbered(count):
    return np.repeat(20 + 10 * np.arange(count, dtype=np.uint8), SIZE**2).reshape(-1, SIZE, SIZE)


def answering(logits, seen):
    """For the slabs of `numbered`."""
    levels = windowed(numbered(len(logits))[:, 0], 0, 100)[:, 0]

    def logit_of(slab):
        seen.append(int(np.abs(levels - slab.max()).argmin()))
        return np.full_like(slab, logits[seen[-1]])

    return logit_of


logits = st.sampled_from([-9, -3, 0, 0.5, 1, 1.1, 2, 4, 9])


@given(st.lists(st.tuples(logits, logits), min_size=1, max_size=12), st.booleans())
@example([(1.1, 9), *[(2, -9), (-9, -9)] * SECOND_LOOKS], True)
@example([(-3, 9), *[(0, -9), (-9, -9)] * SECOND_LOOKS], True)
@example([(1, 1), (-9, -9)], True)
def test_a_sure_part_means_a_positive_whole_and_changes_nothing_in_it(opinions, has_scout):
    first, second = zip(*opinions, strict=True)
    grey, scout, other = numbered(len(first)), answering(first, []), answering(second, [])
    with ThreadPoolExecutor(2) as pool:
        hurried, unhurried = (search(pool, grey, has_scout and scout, other) for _ in range(2))
        part, whole = hurried.sure_part(0.5, cores=2), hurried.whole()
        assert np.array_equal(whole.blood, unhurried.whole().blood)
    assert part is None or min(part.score, whole.score) >= 0.5


def test_a_clear_bleed_is_sure_before_most_slabs_are_seen_and_none_is_seen_again():
    seen, clear = [], [-9, 9, *[-9] * (SLABS - 2)]
    with ThreadPoolExecutor(2) as pool:
        looking = search(pool, numbered(SLABS), answering(clear, seen), answering(clear, []))
        assert looking.sure_part(0.9, cores=2).key_slab == 1
        assert max(seen) <= 3
        looking.whole()
    assert len(seen) == SLABS + SECOND_LOOKS
