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

# A slab's logit is the mean of its highest cells, which together cover 0.6 cm2.
TOP_CELLS = 24
# Blood mostly spans slabs, and artefacts mostly do not. The cap lets a clear lone bleed through.
NEIGHBOUR_WEIGHT, MAX_DISAGREEMENT = 0.35, 3.0
BATCH = 4


@dataclass(frozen=True)
class Location:
    blood: NDArray[np.float32]
    """Logits, slabs x 128 x 128."""
    subtypes_given_blood: NDArray[np.float32]
    """Probabilities, slabs x subtypes."""

    @cached_property
    def slab_logits(self) -> NDArray[np.float64]:
        cells = self.blood.reshape(len(self.blood), -1)
        highest = np.partition(cells, -TOP_CELLS, axis=1)[:, -TOP_CELLS:]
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

    def mask(self, slab: int, *, never_empty: bool = False) -> NDArray[np.bool_]:
        level = min(0.0, self.slab_logits[slab] - 0.5) if never_empty else 0.0
        if self.blood[slab].max() <= level:
            return np.zeros((SIZE, SIZE), np.bool_)
        return np.asarray(cv2.resize(self.blood[slab], (SIZE, SIZE)) > level)


def locate(model: Model, head: Head) -> Location:
    indices = np.arange(len(head.grey))[head.within_reach]
    batches = np.split(indices, range(BATCH, len(indices), BATCH))
    outputs = [model(locator_input(head, batch)) for batch in batches]
    found, by_subtype = (np.concatenate(output) for output in zip(*outputs, strict=True))
    blood = np.full((len(head.grey), SIZE // 2, SIZE // 2), -20, np.float32)
    subtypes = np.zeros((len(head.grey), by_subtype.shape[1]), np.float32)
    blood[indices], subtypes[indices] = found[:, 0], by_subtype
    return Location(blood, subtypes)
