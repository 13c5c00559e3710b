"""Sets a bundle's thresholds, fusion and subtypes from cases that it did not train on."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ichtriage import statistics
from ichtriage.datasets.cases import UNKNOWN
from ichtriage.errors import IchtriageError
from ichtriage.evaluation.results import Result
from ichtriage.inference.decision import papers_score
from ichtriage.inference.manifest import Manifest, ModelName, Threshold
from ichtriage.subtypes import Subtype

# Loose slices lack their neighbours, and include those beside a bleed. Scored that way by the
# ResNet alone, 3.8% of CT-ICH's normal slices pass the threshold that 10% of its normal studies
# pass: a study is worth about three. One more leaves a margin for older patients.
SLICES_A_STUDY = 4
MIN_NORMAL_SLICES = 300
MIN_SUBTYPE_CASES = 10
CLEAR_BLEED = 0.95


def _locator_scores(results: Sequence[Result], *, ich: bool, is_study: bool) -> list[float]:
    return [
        result.models.locator
        for result in results
        if (result.ich, result.is_study) == (ich, is_study)
        and result.models.locator is not None
        and result.not_assessed is None
    ]


def _basis(specificity: float, normal_studies: int) -> str:
    # A new normal study is the highest of all as often as any of the known ones is.
    shown = normal_studies / (normal_studies + 1)
    if shown < specificity - 1e-9:
        return f"only {shown:.0%} specificity, since there were {normal_studies} normal studies"
    return f"{specificity:.0%} specificity on {normal_studies} normal studies"


def for_specificity(results: Sequence[Result], specificity: float) -> Threshold:
    """The lowest that holds on the normal studies and, if there are enough, the loose slices."""
    studies = _locator_scores(results, ich=False, is_study=True)
    slices = _locator_scores(results, ich=False, is_study=False)
    candidates, bases = [], []
    if studies:
        candidates.append(statistics.threshold_for_specificity(studies, specificity))
        bases.append(_basis(specificity, len(studies)))
    if len(slices) >= MIN_NORMAL_SLICES:
        by_slice = specificity ** (1 / SLICES_A_STUDY)
        candidates.append(statistics.threshold_for_specificity(slices, by_slice))
        bases.append(f"{by_slice:.1%} on {len(slices)} normal slices")
    if not candidates:
        raise IchtriageError(
            "there is no normal study, left out of training, to set a threshold on"
        )
    return Threshold(value=max(candidates), basis=" and ".join(bases))


def for_sensitivity(results: Sequence[Result], sensitivity: float) -> Threshold:
    scores = _locator_scores(results, ich=True, is_study=True)
    if not scores:
        raise IchtriageError("there is no assessed study with a bleed to set a threshold on")
    missed = sum(result.ich and result.not_assessed is not None for result in results)
    # An unassessed bleed is a miss at any threshold, so the others have to make up for it.
    needed = sensitivity * (len(scores) + missed) / len(scores)
    if needed > 1:
        raise IchtriageError(
            f"no threshold gives {sensitivity:.0%} sensitivity: "
            f"{missed} of {len(scores) + missed} bleeds could not be assessed"
        )
    return Threshold(
        value=statistics.threshold_for_sensitivity(scores, needed),
        basis=f"{sensitivity:.0%} sensitivity on {len(scores) + missed} studies with a bleed",
    )


def remarks(results: Sequence[Result], threshold: float) -> Iterator[str]:
    """What a threshold costs, and the labels that may have pushed it up."""
    studies = [r for r in results if r.is_study and r.counts]
    if bleeds := [r.models.locator or 0 for r in studies if r.ich]:
        found = sum(score >= threshold for score in bleeds)
        yield f"At {threshold:.3f}, {found} of the {len(bleeds)} studies with a bleed are found."
    # One wrong label can set the threshold, where there are few normal studies.
    if odd := [r.name for r in studies if not r.ich and (r.models.locator or 0) > CLEAR_BLEED]:
        yield (
            f"Labelled normal, but scored over {CLEAR_BLEED}: {_some_of(odd)}. "
            "Look at them, since a wrong label raises the threshold."
        )


def _some_of(names: Sequence[str]) -> str:
    return ", ".join(names[:10]) + (", ..." if names[10:] else "")


def _on_normal_heads(scores: Sequence[float | None], specificity: float) -> Threshold | None:
    known = [score for score in scores if score is not None]
    if not known:
        return None
    return Threshold(
        value=statistics.threshold_for_specificity(known, specificity),
        basis=_basis(specificity, len(known)),
    )


def for_papers(results: Sequence[Result], specificity: float) -> Threshold | None:
    """For the mean of the papers' two models."""
    return _on_normal_heads([papers_score(r.models) for r in results if not r.ich], specificity)


def for_each_paper(results: Sequence[Result], specificity: float) -> dict[ModelName, Threshold]:
    names: tuple[ModelName, ...] = ("cnn3d", "kmc")
    normals = [result.models for result in results if not result.ich]
    return {
        name: threshold
        for name in names
        if (threshold := _on_normal_heads([getattr(n, name) for n in normals], specificity))
    }


def subtype_aucs(results: Sequence[Result]) -> dict[Subtype, statistics.Estimate]:
    """How well each subtype is told from the other bleeds, where there are enough to say."""
    bleeds = [(r.labels[1:], r.subtypes) for r in results if r.ich and r.subtypes]
    estimates = {}
    for index, subtype in enumerate(Subtype):
        known = [(labels, scores) for labels, scores in bleeds if labels[index] != UNKNOWN]
        present = np.array([labels[index] == 1 for labels, _ in known], bool)
        if min(present.sum(), (~present).sum()) >= MIN_SUBTYPE_CASES:
            estimates[subtype] = statistics.auc(present, [scores[index] for _, scores in known])
    return estimates


def checked(threshold: Threshold, unseen: Sequence[Result], specificity: float) -> Threshold:
    """Try a threshold from cross-validation on the final model; set it anew if it clearly fails."""
    scores = _locator_scores(unseen, ich=False, is_study=True)
    under = sum(score < threshold.value for score in scores)
    reached = statistics.proportion(under, len(scores))
    if reached is None or reached.high < specificity:
        return for_specificity(unseen, specificity)
    check = f"{under} of {len(scores)} normal studies that this very model never saw lie under it"
    return Threshold(value=threshold.value, basis=f"{threshold.basis}, out of fold; {check}")


def recalibrated(
    manifest: Manifest, results: Sequence[Result], *, specificity: float, sensitivity: float | None
) -> Manifest:
    """For the sensitivity if one is given, else for the specificity."""
    if seen := [result.name for result in results if result.trained_on]:
        raise IchtriageError(
            f"the bundle trained on {len(seen)} of these cases, which would set the threshold "
            f"wrongly; leave them out: {_some_of(seen)}"
        )
    wanted = sensitivity or specificity
    cases = len(_locator_scores(results, ich=sensitivity is not None, is_study=True))
    if cases < (needed := math.ceil(wanted / (1 - wanted) - 1e-9)):
        kind = "studies with a bleed" if sensitivity else "normal studies"
        raise IchtriageError(f"{wanted:.0%} needs at least {needed} assessed {kind}, not {cases}")
    # A fusion would add positives that the new threshold has not allowed for.
    update: dict[str, object] = {"fusion": None}
    if sensitivity:
        update["threshold"] = for_sensitivity(results, sensitivity)
    else:
        update["threshold"] = for_specificity(results, specificity)
        update["papers_threshold"] = for_papers(results, specificity)
        update["model_thresholds"] = for_each_paper(results, specificity)
    return manifest.model_copy(update=update)
