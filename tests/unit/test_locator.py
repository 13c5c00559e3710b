"""How the locator's opinions are put together, with networks that answer as they are told."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import expit

from ichtriage.imaging.head import SIZE, Head
from ichtriage.inference.locator import CLOSE_LOOKS, KEPT, REVIEWS, SECOND_LOOKS, Search

SLABS = 4 * SECOND_LOOKS


def network(logit_of, subtypes_of=lambda _slab: [0] * 5):
    def run(slabs):
        slab = slabs[:, 1:2, ::2, ::2]
        return logit_of(slab), np.array([subtypes_of(slab)], np.float32)

    return run


def always(logit, calls=None):
    def logit_of(slab):
        if calls is not None:
            calls.append(logit)
        return np.full_like(slab, logit)

    return network(logit_of)


def located(grey, **networks):
    head = Head(grey, np.ones((len(grey), SIZE // 2, SIZE // 2), bool), np.full(len(grey), 5.0))
    with ThreadPoolExecutor(2) as pool:
        return Search(head, pool, networks).run()


EVEN = np.full((SLABS, SIZE, SIZE), 100, np.uint8)
BRIGHT_IS_BLOOD = network(lambda slab: 12 * slab - 6)


def test_the_scouts_word_alone_never_decides():
    location = located(EVEN, scout=always(3), locator=always(-9))
    assert location.score == pytest.approx(expit(-1))


def test_the_mirrored_opinion_marks_the_same_side():
    grey = np.full((SLABS, SIZE, SIZE), 12, np.uint8)
    grey[7, 100:120, 180:200] = 255
    location = located(grey, scout=BRIGHT_IS_BLOOD, locator=BRIGHT_IS_BLOOD)
    assert location.key_slab == 7
    assert location.blood[7, 50:60, 90:100].min() == pytest.approx(6)
    assert location.blood[7, :, : SIZE // 4].max() < -5


def test_the_key_slab_of_a_clear_bleed_has_the_most_blood():
    grey = np.full((SLABS, SIZE, SIZE), 12, np.uint8)
    grey[6:9, 100:120, 180:200] = 255
    grey[7, 90:130, 170:210] = 240
    assert located(grey, locator=BRIGHT_IS_BLOOD).key_slab == 7


def test_a_bundle_with_one_network_scores_with_it():
    assert located(EVEN, locator=always(2)).score == pytest.approx(expit(2))


def test_the_reviewer_counts_as_much_as_the_other_networks_together():
    location = located(EVEN, scout=always(-3), locator=always(-9), reviewer=always(15))
    assert location.slab_logits.max() == pytest.approx((-5 + 15) / 2)


def test_no_slab_raises_the_alarm_without_the_reviewer():
    location = located(EVEN, scout=always(4), locator=always(4), reviewer=always(-12))
    assert location.score == pytest.approx(expit(-4))


@pytest.mark.parametrize(("logit", "reviews"), [(-6, 1), (1, 2 * CLOSE_LOOKS), (6, REVIEWS)])
def test_only_a_head_in_doubt_gets_a_close_look(logit, reviews):
    calls = []
    located(EVEN, scout=always(logit), locator=always(logit), reviewer=always(logit, calls))
    assert len(calls) == reviews


def test_the_scout_sees_only_the_most_suspect_slabs_of_a_head_that_the_screener_dismisses():
    calls = []
    located(EVEN, screener=always(-7), scout=always(-6, calls), locator=always(-6))
    assert len(calls) == KEPT + 1  # And the most suspect again, in a mirror.


def test_the_scout_sees_every_slab_that_the_screener_doubts():
    location = located(EVEN, screener=always(-0.5), scout=always(-6), locator=always(-6))
    assert location.slab_logits == pytest.approx([-6] * SLABS)


def test_a_bleed_that_the_screener_misses_is_found_if_it_is_among_the_most_suspect():
    grey = np.full((SLABS, SIZE, SIZE), 12, np.uint8)
    grey[13, 100:120, 180:200] = 255
    faint = network(lambda slab: slab - 9)
    location = located(grey, screener=faint, scout=BRIGHT_IS_BLOOD, locator=BRIGHT_IS_BLOOD)
    assert location.key_slab == 13
    assert location.score > 0.95


def test_the_scout_follows_a_bleed_into_slabs_that_the_screener_cleared():
    grey = np.full((SLABS, SIZE, SIZE), 12, np.uint8)
    grey[6:17, 100:120, 180:200] = 230
    grey[11, 100:120, 180:200] = 255
    brightest = network(lambda slab: np.where(slab > 0.99, 2, -9).astype(np.float32))
    location = located(grey, screener=brightest, scout=BRIGHT_IS_BLOOD, locator=BRIGHT_IS_BLOOD)
    assert np.flatnonzero(location.slab_logits > 0).tolist() == list(range(6, 17))


@pytest.mark.parametrize("others", [("locator",), ("scout", "locator", "reviewer")])
def test_the_screeners_word_alone_never_decides(others):
    location = located(EVEN, screener=always(9), **dict.fromkeys(others, always(-5)))
    assert location.score == pytest.approx(expit(-5))


def test_a_clear_bleed_gets_no_close_look_after_the_screener():
    calls = []
    networks = dict.fromkeys(("screener", "scout", "locator"), always(6))
    assert located(EVEN, reviewer=always(6, calls), **networks).score > 0.99
    assert len(calls) == REVIEWS


def test_a_clear_bleed_is_outlined_on_each_of_its_slabs_from_a_crop():
    grey, shapes = np.full((SLABS, SIZE, SIZE), 12, np.uint8), []
    grey[5:12, 100:120, 180:200] = 255
    blurred = network(lambda slab: ndimage.maximum_filter(12 * slab - 6, (1, 1, 3, 3)))
    scout = network(lambda slab: shapes.append(slab.shape[2:]) or 12 * slab - 6)
    location = located(grey, screener=blurred, scout=scout, locator=BRIGHT_IS_BLOOD)
    np.testing.assert_array_equal(location.blood > 0, grey[:, ::2, ::2] == 255)
    assert shapes.count((48, 48)) == 7 - REVIEWS


def test_a_faint_patch_beside_a_clear_bleed_is_not_marked_on_the_scouts_word_alone():
    grey = np.full((SLABS, SIZE, SIZE), 12, np.uint8)
    grey[5:8, 100:120, 180:200] = 255
    grey[12, 100:140, 20:60] = 170
    strict = network(lambda slab: 40 * slab - 34)
    location = located(grey, screener=BRIGHT_IS_BLOOD, scout=BRIGHT_IS_BLOOD, locator=strict)
    assert np.flatnonzero(location.slab_logits > 0).tolist() == [5, 6, 7]


def test_subtypes_are_the_reviewers_and_come_from_where_the_blood_is():
    grey = np.full((SLABS, SIZE, SIZE), 12, np.uint8)
    grey[7, 100:160, 100:160] = grey[12, 100:112, 20:32] = 255
    deep, subdural = [0, 1, 0, 0, 0], [0, 0, 0, 0, 1]
    reviewer = network(
        lambda slab: 16 * slab - 10, lambda slab: deep if slab.mean() > 0.04 else subdural
    )
    location = located(grey, scout=BRIGHT_IS_BLOOD, locator=BRIGHT_IS_BLOOD, reviewer=reviewer)
    assert location.subtypes == pytest.approx(deep, abs=0.1)
