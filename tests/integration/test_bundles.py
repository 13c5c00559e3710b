"""What a verdict takes from its bundle: thresholds, subtypes, and the older format."""

import json
import shutil

import pytest
from scipy.special import logit

from ichtriage.evaluation.results import Result
from ichtriage.evaluation.thresholds import for_specificity, remarks
from ichtriage.evaluation.volumes import volume_agreement
from ichtriage.imaging.series_rules import SeriesRules
from ichtriage.imaging.study import read_study
from ichtriage.inference.bundle import MANIFEST, Bundle, shipped_bundles
from ichtriage.inference.scorer import SMOOTHED_EXCESS, Scorer
from ichtriage.subtypes import Subtype
from ichtriage.verdict import ModelScores, Status
from tests.rig import studies

LEFT_BLEED = (30, 0, 5)
MAX_BUNDLE_BYTES = 40_000_000


def head(centre=None):
    return studies.head(centre, radius_mm=16, thickness_mm=5)


@pytest.mark.parametrize("name", shipped_bundles())
def test_a_shipped_bundle_is_small_and_has_a_threshold_for_each_model(name):
    bundle = Bundle.open(name)
    assert sum(path.stat().st_size for path in bundle.folder.iterdir()) <= MAX_BUNDLE_BYTES
    assert None not in bundle.manifest.thresholds.model_dump().values()


def test_open_has_learnt_from_nothing_that_forbids_commercial_use():
    networks = Bundle.open("open").manifest.networks.values()
    assert {data.name for network in networks for data in network.data} == {"CT-ICH"}


def test_a_verdict_names_its_bundle_and_only_the_subtypes_that_it_tells_apart(assess):
    triage = assess(head(LEFT_BLEED)).triage
    assert triage.model_name == "stub"
    assert triage.thresholds.cnn3d == 0.5
    assert triage.finding.subtypes == {Subtype.INTRAPARENCHYMAL: 0.9}
    assert triage.finding.likely_subtypes == [Subtype.INTRAPARENCHYMAL]


def test_a_bundle_of_format_2_still_scores(assess, tmp_path):
    folder = shutil.copytree(Bundle.open("default").folder, tmp_path / "older")
    fields = json.loads((folder / MANIFEST).read_text())
    for newer in ("reviewer", "model_thresholds", "subtype_auc_among_bleeds"):
        del fields[newer]
    for path in folder.glob("reviewer.*"):
        del fields["files"][path.name]
        path.unlink()
    older = {**fields, "format": 2, "subtype_auc": {"subdural": 0.891}}
    (folder / MANIFEST).write_text(json.dumps(older))
    scorer = Scorer(Bundle.open(folder), threads=1)
    bleed, normal = (assess(head(centre), scorer=scorer).triage for centre in (LEFT_BLEED, None))
    assert bleed.status == Status.POSITIVE
    assert normal.status == Status.NEGATIVE
    assert bleed.finding.side == "left"
    assert bleed.finding.subtypes == {}
    assert bleed.thresholds.cnn3d is None


def test_a_head_smoothed_from_a_sharp_kernel_needs_more_to_be_positive(scorer, decoder, tmp_path):
    files = sorted(studies.save(head(LEFT_BLEED), tmp_path).iterdir())
    heads = [read_study(files, SeriesRules(), decoder).whole_head()]
    plain, smoothed = (scorer.judge(heads, whole=None, smoothed=which) for which in ([], [0]))
    lowered_by = logit(plain.scores.locator) - logit(smoothed.scores.locator)
    assert lowered_by == pytest.approx(SMOOTHED_EXCESS)


def test_the_limits_of_agreement_leave_out_bleeds_that_were_not_found():
    agreement = volume_agreement([(10, 9), (20, 21), (30, 33), (40, 0), (0, 2)])
    assert agreement.bleeds == 3
    assert agreement.median_true_ml == 20
    assert agreement.difference_ml == pytest.approx((1 - 3.92, 1, 1 + 3.92))


def test_a_wrong_label_that_sets_the_threshold_is_named_with_the_bleeds_that_it_costs():
    scores = {f"normal-{n}": 0.2 for n in range(20)} | {"normal-odd": 0.99}
    scores |= {"bleed-faint": 0.8, "bleed-clear": 0.999}
    results = [
        Result(
            **dict.fromkeys(("name", "patient", "source", "scanner", "bundle"), name),
            is_study=True,
            labels=[int(name.startswith("bleed"))],
            models=ModelScores(locator=score),
        )
        for name, score in scores.items()
    ]
    cost, warning = remarks(results, for_specificity(results, 0.95).value)
    assert "1 of the 2 studies with a bleed" in cost
    assert "scored over 0.95: normal-odd." in warning
