"""Runs the locator over a head, and reads scores and a mask from its maps."""

from dataclasses import dataclass
from functools import cached_property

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
BATCH = 3
STRIDE, MARGIN = 16, 4


@dataclass(frozen=True)
class Location:
    blood: NDArray[np.float32]
    """Logits, slabs x 128 x 128."""
    subtypes_given_blood: NDArray[np.float32]
    """Probabilities, slabs x subtypes."""

    @cached_property
    def slab_logits(self) -> NDArray[np.float64]:
        cells = self.blood.reshape(len(self.blood), -1)
        highest = np.sort(cells, axis=1)[:, -TOP_CELLS:]
        return np.asarray(highest.mean(axis=1, dtype=np.float64))

    @property
    def slab_scores(self) -> NDArray[np.float64]:
        return np.asarray(expit(self.slab_logits))

    @cached_property
    def _supported_logits(self) -> NDArray[np.float64]:
        """Each slab's logit, drawn a little toward its higher neighbour's if that is lower."""
        own = self.slab_logits
        if len(own) == 1:
            return own
        padded = np.pad(own, 1, constant_values=-np.inf)
        neighbour = np.clip(np.maximum(padded[:-2], padded[2:]), own - MAX_DISAGREEMENT, own)
        return np.asarray(own + NEIGHBOUR_WEIGHT * (neighbour - own))

    @property
    def key_slab(self) -> int:
        return int(self._supported_logits.argmax())

    @property
    def score(self) -> float:
        return float(expit(self._supported_logits.max()))

    @property
    def subtypes(self) -> NDArray[np.float64]:
        return np.asarray((self.slab_scores[:, None] * self.subtypes_given_blood).max(axis=0))


def _extent(head: Head, indices: NDArray[np.intp]) -> tuple[slice, slice]:
    """The rows and columns that hold the head in these slabs, in whole cells of the network."""
    wanted = np.asarray(head.brain[indices, ::2, ::2].any(axis=0))
    for slab in head.grey[indices, ::4, ::4]:
        # Fat is black here, so the largest piece is the skull and what it holds, without the rest.
        count, pieces, stats, _ = cv2.connectedComponentsWithStats((slab > 0).view(np.uint8))
        wanted |= pieces == (1 + stats[1:, cv2.CC_STAT_AREA].argmax() if count > 1 else 0)

    def span(covered: NDArray[np.bool_]) -> slice:
        first, last = 4 * np.flatnonzero(covered)[[0, -1]] + [-MARGIN, MARGIN]
        return slice(max(first // STRIDE, 0) * STRIDE, min((last // STRIDE + 1) * STRIDE, SIZE))

    return span(np.asarray(wanted.any(axis=1))), span(np.asarray(wanted.any(axis=0)))


def locate(model: Model, head: Head) -> Location:
    blood = np.full((len(head.grey), SIZE // 2, SIZE // 2), -20, np.float32)
    subtypes = np.zeros((len(head.grey), len(Subtype)), np.float32)
    indices = np.arange(len(head.grey))[head.within_reach]
    for batch in np.split(indices, range(BATCH, len(indices), BATCH)):
        # The air around the head would cost a third of the time.
        rows, columns = _extent(head, batch)
        found, subtypes[batch] = model(locator_input(head, batch, rows, columns))
        blood[batch, rows.start // 2 : rows.stop // 2, columns.start // 2 : columns.stop // 2] = (
            found[:, 0]
        )
    return Location(blood, subtypes)
