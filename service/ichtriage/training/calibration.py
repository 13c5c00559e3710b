"""Gives a new bundle its thresholds, from the cases that were held out of its training."""

from collections.abc import Callable, Sequence

from ichtriage.evaluation import thresholds
from ichtriage.evaluation.results import Result
from ichtriage.inference.manifest import Manifest
from ichtriage.training.fusion import try_fusion


def calibrated(
    manifest: Manifest,
    unseen: Sequence[Result],
    *,
    cross_validation: Sequence[Result] | None,
    specificity: float,
    say: Callable[[str], None],
) -> Manifest:
    """With a cross-validation, that sets the thresholds, and `unseen` only checks them."""
    measured = unseen if cross_validation is None else cross_validation
    # With a fusion there are two ways to be positive, and each gets half of the false alarms.
    shared = (1 + specificity) / 2
    fusion, gain = try_fusion(measured, shared)
    if gain:
        say(f"Fusion changes the AUC by {gain}, and is {'used' if fusion else 'not used'}.")
    threshold = thresholds.for_specificity(measured, shared if fusion else specificity)
    if cross_validation is not None:
        threshold = thresholds.checked(threshold, unseen, specificity)
    for remark in thresholds.remarks(measured, threshold.value):
        say(remark)
    has_papers = {"cnn3d", "kmc"} <= set(manifest.models)
    subtypes = thresholds.subtype_aucs(measured)
    return manifest.model_copy(
        update={
            "threshold": threshold,
            "model_thresholds": thresholds.for_each_paper(measured, specificity),
            "papers_threshold": thresholds.for_papers(measured, specificity),
            "fusion": fusion if has_papers else None,
            "subtype_auc_among_bleeds": {s: round(auc.value, 3) for s, auc in subtypes.items()},
        }
    )
