"""Runs the locator over a head, and reads scores and a mask from its maps."""

from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ichtriage.imaging.head import SIZE, Head
from ichtriage.inference.bundle import Model
from ichtriage.inference.locator_input import locator_input
from ichtriage.inference.subtypes import Subtype

# A slab's logit is the mean of its highest cells, which together cover 0.6 cm2.
TOP_CELLS = 24
# Blood mostly spans slabs, and artefacts mostly do not. The cap lets a clear lone bleed through.
NEIGHBOUR_WEIGHT, MAX_DISAGREEMENT = 0.35, 3.0
SECOND_LOOKS = 5
STRIDE, MARGIN = 16, 4
NO_BLOOD = -20.0

Opinion = tuple[NDArray[np.float32], NDArray[np.float32]]
"""A slab's logits of blood, and its subtypes' probabilities."""


def _slab_logits(blood: NDArray[np.float32]) -> NDArray[np.float64]:
    highest = np.sort(blood.reshape(len(blood), -1), axis=1)[:, -TOP_CELLS:]
    return np.asarray(highest.mean(axis=1, dtype=np.float64))


def _supported(own: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each slab's logit, drawn a little toward its higher neighbour's if that is lower."""
    if len(own) == 1:
        return own
    padded = np.pad(own, 1, constant_values=-np.inf)
    neighbour = np.clip(np.maximum(padded[:-2], padded[2:]), own - MAX_DISAGREEMENT, own)
    return np.asarray(own + NEIGHBOUR_WEIGHT * (neighbour - own))


@dataclass(frozen=True)
class Location:
    blood: NDArray[np.float32]
    """Logits, slabs x 128 x 128."""
    subtypes_given_blood: NDArray[np.float32]
    """Probabilities, slabs x subtypes."""

    @cached_property
    def slab_logits(self) -> NDArray[np.float64]:
        return _slab_logits(self.blood)

    @property
    def slab_scores(self) -> NDArray[np.float64]:
        return np.asarray(expit(self.slab_logits))

    @property
    def key_slab(self) -> int:
        return int(_supported(self.slab_logits).argmax())

    @property
    def score(self) -> float:
        return float(expit(_supported(self.slab_logits).max()))

    @property
    def subtypes(self) -> NDArray[np.float64]:
        return np.asarray((self.slab_scores[:, None] * self.subtypes_given_blood).max(axis=0))


def _extent(head: Head, index: int) -> tuple[slice, slice]:
    """The rows and columns that hold the head in this slab, in whole cells of the networks."""
    # Fat is black here, so the largest piece is the skull and what it holds, without the rest.
    solid = (head.grey[index, ::4, ::4] > 0).view(np.uint8)
    count, pieces, stats, _ = cv2.connectedComponentsWithStats(solid)
    largest = pieces == (1 + stats[1:, cv2.CC_STAT_AREA].argmax() if count > 1 else 0)
    wanted = largest | head.brain[index, ::2, ::2]

    def span(covered: NDArray[np.bool_]) -> slice:
        first, last = 4 * np.flatnonzero(covered)[[0, -1]] + [-MARGIN, MARGIN]
        return slice(max(first // STRIDE, 0) * STRIDE, min((last // STRIDE + 1) * STRIDE, SIZE))

    return span(np.asarray(wanted.any(axis=1))), span(np.asarray(wanted.any(axis=0)))


def look(model: Model, head: Head, index: int, *, mirrored: bool = False) -> Opinion:
    # The air around the head would cost a third of the time.
    rows, columns = _extent(head, index)
    slabs = locator_input(head, np.array([index]), rows, columns)
    across = slice(None, None, -1 if mirrored else 1)
    found, subtypes = model(slabs[..., across])
    blood = np.full((SIZE // 2, SIZE // 2), NO_BLOOD, np.float32)
    cells = slice(rows.start // 2, rows.stop // 2), slice(columns.start // 2, columns.stop // 2)
    blood[cells] = found[0, 0, :, across]
    return blood, subtypes[0]


def locate(head: Head, pool: Executor, locator: Model, scout: Model | None = None) -> Location:
    """The scout sees every slab, and the most suspect get two more opinions, which are averaged.

    In a bundle with no scout, the other network sees every slab, once.
    """
    blood = np.full((len(head.grey), SIZE // 2, SIZE // 2), NO_BLOOD, np.float32)
    subtypes = np.zeros((len(head.grey), len(Subtype)), np.float32)
    indices = range(len(head.grey))[head.within_reach]
    for index, opinion in zip(
        indices, pool.map(partial(look, scout or locator, head), indices), strict=True
    ):
        blood[index], subtypes[index] = opinion
    if scout is None:
        return Location(blood, subtypes)

    logits, unconfirmed = _slab_logits(blood), set(indices)
    suspects = sorted(indices, key=lambda index: -logits[index])[:SECOND_LOOKS]
    while suspects:
        again = pool.map(partial(look, scout, head, mirrored=True), suspects)
        other = pool.map(partial(look, locator, head), suspects)
        for index, *opinions in zip(suspects, again, other, strict=True):
            blood[index] = np.mean([blood[index], *(found for found, _ in opinions)], axis=0)
            subtypes[index] = np.mean([subtypes[index], *(kinds for _, kinds in opinions)], axis=0)
        logits[suspects] = _slab_logits(blood[suspects])
        unconfirmed.difference_update(suspects)
        # The scout's word alone must never decide a study.
        suspects = list(unconfirmed & {int(_supported(logits).argmax())})
    return Location(blood, subtypes)
