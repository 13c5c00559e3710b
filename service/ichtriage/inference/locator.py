"""Runs the locator over a head, and reads scores and a mask from its maps."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ichtriage.imaging.head import SIZE, Head
from ichtriage.inference.bundle import Model
from ichtriage.inference.locator_input import locator_input
from ichtriage.inference.manifest import LocatorNetwork, NetworkName
from ichtriage.subtypes import Subtype

# A slab's logit is the mean of its highest cells, which together cover 0.6 cm2.
TOP_CELLS = 24
# Blood mostly spans slabs, and artefacts mostly do not. The cap lets a clear lone bleed through.
NEIGHBOUR_WEIGHT, MAX_DISAGREEMENT = 0.35, 3.0
# How many slabs get each look, at most. Below this logit, only the most suspect does.
SECOND_LOOKS, REVIEWS, CLOSE_LOOKS = 5, 2, 6
CLEARLY_NORMAL = -1.0
# The scout sees at least so many slabs, even if the screener finds them clearly normal.
KEPT = 6
# A head whose logit lies between these is neither clearly normal nor clearly bleeding.
DOUBT = (0.0, 3.0)
# The reviewer's share of a slab's map, where there is one. The other networks share the rest.
REVIEWER_SHARE = 0.5
# In pixels: a cell of the networks, and what they see beyond a head and beyond marked blood.
STRIDE, MARGIN, SURROUNDINGS = 16, 4, 32
NO_BLOOD = -20.0


@dataclass(frozen=True)
class Opinion:
    """On one slab: its logits of blood, and its subtypes' probabilities."""

    blood: NDArray[np.float32]
    subtypes: NDArray[np.float32]
    """Given that the slab holds blood."""

    @cached_property
    def logit(self) -> float:
        return float(np.sort(self.blood, axis=None)[-TOP_CELLS:].mean(dtype=np.float64))


UNSEEN = Opinion(
    np.full((SIZE // 2, SIZE // 2), NO_BLOOD, np.float32), np.zeros(len(Subtype), np.float32)
)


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
    subtypes: NDArray[np.float64]
    """Given that there is blood, the probability of each kind."""
    slab_logits: NDArray[np.float64]

    def lowered(self, logits: float) -> "Location":
        return Location(self.blood - np.float32(logits), self.subtypes, self.slab_logits - logits)

    @property
    def slab_scores(self) -> NDArray[np.float64]:
        return np.asarray(expit(self.slab_logits))

    @property
    def key_slab(self) -> int:
        """Of the slabs that clearly bleed, the one with the most blood; else the most suspect."""
        logits = _supported(self.slab_logits)
        marked = np.count_nonzero(self.blood > 0, axis=(1, 2))
        return int(np.where(logits >= min(logits.max(), DOUBT[1]), marked, -1).argmax())

    @property
    def score(self) -> float:
        return float(expit(_supported(self.slab_logits).max()))


def _extent(head: Head, index: int) -> tuple[slice, slice]:
    """The rows and columns that hold the head in this slab, in whole cells of the networks."""
    # Fat is black here, so the largest piece is the skull and what it holds, without the rest.
    solid = (head.grey[index, ::4, ::4] > 0).view(np.uint8)
    count, pieces, stats, _ = cv2.connectedComponentsWithStats(solid)
    largest = pieces == (1 + stats[1:, cv2.CC_STAT_AREA].argmax() if count > 1 else 0)
    wanted = largest | head.brain[index, ::2, ::2]

    return _spans(wanted, 4, MARGIN)


def _spans(wanted: NDArray[np.bool_], pixels_a_cell: int, margin: int) -> tuple[slice, slice]:
    def span(covered: NDArray[np.bool_]) -> slice:
        first, last = pixels_a_cell * np.flatnonzero(covered)[[0, -1]] + [-margin, margin]
        return slice(max(first // STRIDE, 0) * STRIDE, min((last // STRIDE + 1) * STRIDE, SIZE))

    return span(np.asarray(wanted.any(axis=1))), span(np.asarray(wanted.any(axis=0)))


def look(
    model: Model,
    head: Head,
    index: int,
    *,
    mirrored: bool = False,
    around: NDArray[np.bool_] | None = None,
) -> Opinion:
    """At the whole head in one slab, or only `around` some cells of its map."""
    # The air around the head would cost a third of the time.
    rows, columns = _extent(head, index) if around is None else _spans(around, 2, SURROUNDINGS)
    slabs = locator_input(head, np.array([index]), rows, columns)
    across = slice(None, None, -1 if mirrored else 1)
    found, subtypes = model(slabs[..., across])
    blood = UNSEEN.blood.copy()
    cells = slice(rows.start // 2, rows.stop // 2), slice(columns.start // 2, columns.stop // 2)
    blood[cells] = found[0, 0, :, across]
    return Opinion(blood, subtypes[0])


View = tuple[NetworkName, bool]
"""A network, and whether it sees the slab in a mirror."""
SECOND_VIEWS: list[View] = [("scout", False), ("scout", True), ("locator", False)]
REVIEW_VIEWS: list[View] = [*SECOND_VIEWS, ("reviewer", False)]
CLOSE_VIEWS: list[View] = [*REVIEW_VIEWS, ("locator", True), ("reviewer", True)]


class Search:
    """Looks at one head, with more networks and more slabs for as long as there is doubt.

    The screener sees every slab. If it finds a clear bleed and a review agrees, the blood is only
    outlined. Otherwise the scout sees the slabs that the screener cannot clear. The most
    suspect get a second look, and the very most suspect go to the reviewer. If the head is then in
    doubt, more slabs get a close look, in which all but the screener see them both ways round.
    """

    def __init__(self, head: Head, pool: Executor, models: Mapping[NetworkName, Model]) -> None:
        self._head, self._pool, self._models = head, pool, models
        self._asked: dict[tuple[View, int], Future[Opinion]] = {}

    def run(self) -> Location:
        quickest = next(name for name in get_args(LocatorNetwork) if name in self._models)
        slabs = range(len(self._head.grey))[self._head.within_reach]
        opinions = self._opinions(slabs, [(quickest, False)])
        confirmed = self._settle_clear_bleed(opinions) if quickest == "screener" else []
        confirmed = confirmed or self._look_further(opinions)
        # Each slab speaks for as much blood as it marks.
        marked = [float(expit(opinions[slab].blood).sum(dtype=np.float64)) for slab in confirmed]
        return Location(
            np.array([opinion.blood for opinion in self._of_each_slab(opinions)]),
            np.average([opinions[slab].subtypes for slab in confirmed], axis=0, weights=marked),
            self._logits(opinions),
        )

    def _settle_clear_bleed(self, opinions: dict[int, Opinion]) -> list[int]:
        """Outline a bleed that is clear on review too, and give the slabs that were reviewed."""
        if self._highest(opinions) < DOUBT[1]:
            return []
        reviewed = self._opinions(_ranked(opinions)[:REVIEWS], REVIEW_VIEWS)
        if _supported(self._logits(opinions | reviewed))[list(reviewed)].max() < DOUBT[1]:
            return []
        outlines = {
            slab: self._pool.submit(self._outline, slab, seen.blood > 0)
            for slab, seen in opinions.items()
            if seen.logit > 0 and slab not in reviewed
        }
        opinions |= reviewed | {slab: outline.result() for slab, outline in outlines.items()}
        return list(reviewed)

    def _outline(self, slab: int, marked: NDArray[np.bool_]) -> Opinion:
        """By two networks, since one alone marks false patches, and an unsteady volume."""
        models = [self._models[name] for name in ("scout", "locator") if name in self._models]
        return _mean([look(model, self._head, slab, around=marked) for model in models])

    def _look_further(self, opinions: dict[int, Opinion]) -> list[int]:
        if "screener" in self._models:
            self._scout(opinions)
        confirmed = self._confirm(opinions, SECOND_VIEWS, SECOND_LOOKS)
        if "reviewer" in self._models:
            confirmed = self._confirm(opinions, REVIEW_VIEWS, REVIEWS)
            if DOUBT[0] < self._highest(opinions) < DOUBT[1]:
                confirmed = self._confirm(opinions, CLOSE_VIEWS, CLOSE_LOOKS)
        return confirmed

    def _scout(self, opinions: dict[int, Opinion]) -> None:
        """Replace the screener's opinions on the slabs that it cannot clear."""
        scout: NetworkName = "scout" if "scout" in self._models else "locator"
        ranked, scouted = _ranked(opinions), set[int]()
        kept = [*ranked[:KEPT], *(s for s in ranked[KEPT:] if opinions[s].logit > CLEARLY_NORMAL)]
        while kept:
            opinions |= self._opinions(kept, [(scout, False)])
            scouted.update(kept)
            # Blood runs on into the next slab, where it may be too thin for the screener.
            beside = {s + step for s in kept if opinions[s].logit > DOUBT[0] for step in (-1, 1)}
            kept = sorted(beside.intersection(opinions) - scouted)

    def _highest(self, opinions: dict[int, Opinion]) -> float:
        return float(_supported(self._logits(opinions)).max())

    def _confirm(self, opinions: dict[int, Opinion], views: list[View], count: int) -> list[int]:
        """Replace the opinions on up to `count` most suspect slabs, and give the slabs replaced."""

        def is_suspect(slab: int) -> bool:
            return slab in opinions and opinions[slab].logit > CLEARLY_NORMAL

        first, *rest = _ranked(opinions)[:count]
        suspects = [first, *filter(is_suspect, rest)]
        confirmed: list[int] = []
        while suspects:
            opinions |= self._opinions(suspects, views)
            confirmed += suspects
            # A slab that fewer networks have seen must never raise the alarm.
            logits = _supported(self._logits(opinions))
            deciding = int(logits.argmax())
            is_settled = deciding in confirmed or logits[confirmed].max() >= DOUBT[1]
            suspects = [deciding] if is_suspect(deciding) and not is_settled else []
        return confirmed

    def _opinions(self, slabs: Sequence[int], views: list[View]) -> dict[int, Opinion]:
        views = [view for view in views if view[0] in self._models]
        asked = {slab: [self._ask(view, slab) for view in views] for slab in slabs}
        return {
            slab: _together(views, [future.result() for future in futures])
            for slab, futures in asked.items()
        }

    def _ask(self, view: View, slab: int) -> Future[Opinion]:
        if (view, slab) not in self._asked:
            name, mirrored = view
            self._asked[view, slab] = self._pool.submit(
                look, self._models[name], self._head, slab, mirrored=mirrored
            )
        return self._asked[view, slab]

    def _of_each_slab(self, opinions: dict[int, Opinion]) -> list[Opinion]:
        return [opinions.get(slab, UNSEEN) for slab in range(len(self._head.grey))]

    def _logits(self, opinions: dict[int, Opinion]) -> NDArray[np.float64]:
        return np.array([opinion.logit for opinion in self._of_each_slab(opinions)])


def _ranked(opinions: Mapping[int, Opinion]) -> list[int]:
    """The slabs, the most suspect first."""
    return sorted(opinions, key=lambda slab: -opinions[slab].logit)


def _mean(opinions: Sequence[Opinion]) -> Opinion:
    return Opinion(
        np.mean([opinion.blood for opinion in opinions], axis=0),
        np.mean([opinion.subtypes for opinion in opinions], axis=0),
    )


def _together(views: Sequence[View], opinions: Sequence[Opinion]) -> Opinion:
    reviews = [seen for (name, _), seen in zip(views, opinions, strict=True) if name == "reviewer"]
    others = [seen for (name, _), seen in zip(views, opinions, strict=True) if name != "reviewer"]
    if not reviews:
        return _mean(others)
    review, blood = _mean(reviews), _mean(others).blood
    # Only the reviewer sees a slab as a whole, which it takes to tell where blood lies.
    return Opinion(blood + np.float32(REVIEWER_SHARE) * (review.blood - blood), review.subtypes)
