"""Each model learns from generated heads, and its ONNX agrees with it. This shows no accuracy."""

import json
import re
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch

from ichtriage.datasets.site_set import read_cases
from ichtriage.evaluation.results import Result
from ichtriage.imaging.decoding import Decoder
from ichtriage.imaging.series_rules import SeriesRules
from ichtriage.inference.bundle import Bundle, Model
from ichtriage.inference.cnn3d import cnn3d_input, cnn3d_score
from ichtriage.inference.kmc import kmc_input
from ichtriage.inference.locator import Search
from ichtriage.inference.locator_input import locator_input
from ichtriage.statistics import auc
from ichtriage.training import checkpoint, export
from ichtriage.training.cnn3d.fit import MEMBERS, fit_cnn3d
from ichtriage.training.cnn3d.net import Cnn3d, Cnn3dEnsemble
from ichtriage.training.data.cache import prepare
from ichtriage.training.data.splits import split_patients
from ichtriage.training.fusion import try_fusion
from ichtriage.training.kmc.fit import Examples, fit_kmc
from ichtriage.training.kmc.search import detection_score
from ichtriage.training.locator.fit import fit_locator, slab_logits
from ichtriage.training.locator.net import LocatorNet
from ichtriage.training.locator.samples import Sampler
from ichtriage.training.trainers import TRUNKS, load_weights, served
from ichtriage.verdict import ModelScores
from tests.rig.service import run
from tests.rig.studies import write_site

pytestmark = pytest.mark.xdist_group("training")
# In logits. At its share of the average, no network may move a study's logit by more than a third,
# which is about 0.05 of score at the threshold. Those not in int8 throughout need far less.
TOLERANCE = {"scout": 0.1, "locator": 1, "reviewer": 0.5}
BRIEFLY = ["--steps", 4, "--cnn3d-steps", 1, "--kmc-effort", 0.002]


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    return write_site(tmp_path_factory.mktemp("hospital"), range(1, 29))


@pytest.fixture(scope="module")
def prepared(hospital, tmp_path_factory):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with closing(Decoder()) as decoder:
        cache = tmp_path_factory.mktemp("cache")
        return split_patients(
            [
                prepare(c, cache, decoder, SeriesRules())
                for c in read_cases([hospital], None, print)
            ],
            share=0.3,
            seed=0,
        )


def options(tmp_path):
    return {
        "seed": 0,
        "checkpoint": checkpoint.Checkpoint(tmp_path / "state"),
        "report": lambda _step: None,
    }


def separation(cases, scores):
    return auc([case.case.ich for case in cases], scores).value


def as_input(case):
    return torch.as_tensor(locator_input(case.head, np.arange(15)))


def disagreement(net, model, case):
    """The largest difference in a slab's logit between the trainer and the ONNX."""
    with torch.no_grad():
        exact, served = net(as_input(case))[0], torch.as_tensor(model(as_input(case).numpy())[0])
    return float((slab_logits(exact) - slab_logits(served)).abs().max())


def shipped(bundle_name, network):
    net = LocatorNet(TRUNKS[network]())
    load_weights(net, Bundle.open(bundle_name), network)
    return net.eval()


@pytest.mark.parametrize("network", ["scout", "locator"])
def test_each_network_of_the_locator_learns_from_study_labels_and_its_onnx_agrees(
    prepared, tmp_path, network
):
    (training, unseen), net = prepared, shipped("open", network)
    # It now misses every bleed. With nothing painted in, only the study labels can mend that.
    with torch.no_grad():
        net.blood.bias -= 1 + max(slab_logits(net(as_input(case))[0]).max() for case in unseen)
    unpainted = [replace(case, paintable=np.zeros_like(case.paintable)) for case in training]
    fit_locator(net, unpainted, steps=10, **options(tmp_path))
    calibration = (locator_input(case.head, np.arange(15)) for case in training[:4])
    model = Model(served(network, net, calibration))
    with ThreadPoolExecutor(1) as pool:
        found = [Search(case.head, pool, {"locator": model}).run().score > 0.5 for case in unseen]
    assert found == [case.case.ich for case in unseen]
    assert disagreement(net, model, unseen[0]) < TOLERANCE[network]


@pytest.mark.parametrize("network", TRUNKS)
def test_the_shipped_onnx_agrees_with_its_own_weights(prepared, network):
    bleed = next(case for case in prepared[1] if case.case.ich)
    model = Bundle.open("default").load_models()[network]
    assert disagreement(shipped("default", network), model, bleed) < TOLERANCE[network]


@pytest.mark.parametrize("columns", [176, 192])
def test_the_screener_marks_a_bleed_where_the_resnet_does_in_a_crop_of_any_width(prepared, columns):
    bleed, models = next(c for c in prepared[1] if c.case.ich), Bundle.open("default").load_models()
    slabs = as_input(bleed).numpy()[..., 16:224, 32 : 32 + columns]
    rough, fine = (models[name](slabs)[0] > 1 for name in ("screener", "locator"))
    assert 2 * (rough & fine).sum() / (rough.sum() + fine.sum()) > 0.6


def test_the_scout_computes_the_same_when_it_learns_as_when_it_serves(prepared):
    net, slabs = shipped("default", "scout"), as_input(prepared[1][0])[6:8]
    with torch.no_grad():
        serving = net(slabs)[0]
    torch.testing.assert_close(net(slabs)[0], serving, atol=TOLERANCE["scout"], rtol=0)


def test_whole_normal_slabs_come_from_where_the_whole_bleeds_do(prepared):
    loose = [
        replace(
            case, case=replace(case.case, is_study=False, slice_labels=labels), slice_labels=labels
        )
        for case in prepared[0]
        for labels in [np.tile(case.case.labels, (15, 1))]
    ]
    normal_studies = [case for case in prepared[1] if not case.case.ich]
    unpainted = [replace(c, paintable=np.zeros(15, bool)) for c in [*loose, *normal_studies]]
    sampler = Sampler(unpainted, np.random.default_rng(0), None)
    whole, crops = zip(*(sampler.step() for _ in range(5)), strict=True)
    assert {draw.case.case.is_study for draws in whole for draw in draws} == {False}
    assert {draw.case.case.is_study for draws in crops for draw in draws} == {False, True}


@pytest.mark.parametrize("name", ["default", "open"])
@pytest.mark.parametrize("network", ["screener", "locator", "reviewer"])
def test_no_shipped_weight_can_overflow_on_a_cpu_without_vnni(name, network):
    graph = onnx.load_from_string(Bundle.open(name).read(f"{network}.onnx")).graph
    weights = [onnx.numpy_helper.to_array(t) for t in graph.initializer if t.data_type == t.INT8]
    assert len(weights) > 20
    assert 2 * 255 * max(np.abs(w.astype(int)).max() for w in weights) < 2**15


def test_a_network_that_is_stored_in_half_precision_scores_the_same(prepared):
    whole, slabs = export.float_onnx(shipped("open", "scout")), as_input(prepared[1][0]).numpy()
    half = export.halved(whole)
    assert len(half) < 0.6 * len(whole)
    assert export.halved(half) == half
    np.testing.assert_allclose(Model(half)(slabs)[0], Model(whole)(slabs)[0], atol=0.1)


def test_cnn3d_learns_from_study_labels_and_its_onnx_agrees(prepared, tmp_path):
    training, unseen = prepared
    start = Cnn3dEnsemble([Cnn3d() for _ in range(MEMBERS)])
    load_weights(start, Bundle.open("open"), "cnn3d")
    # It now gives every head the same score.
    (net := start.members[0]).dense[-1].weight.data.zero_()
    ensemble = Cnn3dEnsemble([fit_cnn3d(net, training, steps=50, rate=0.2, **options(tmp_path))])
    model = Model(export.cnn3d_onnx(ensemble))
    scores = [cnn3d_score(model, case.head) for case in unseen]
    assert separation(unseen, scores) >= 0.9
    with torch.no_grad():
        exact = ensemble(torch.as_tensor(cnn3d_input(unseen[0].head))[None, None])
    assert scores[0] == pytest.approx(exact.item(), abs=0.002)


def test_kmc_learns_with_a_falling_error_and_its_onnx_agrees(prepared):
    training, unseen = prepared
    networks = [
        tried[0] for tried in fit_kmc(training, seed=0, effort=1, report=lambda _step: None)
    ]
    errors = [point.error for point in networks[0].curve]
    assert all(np.diff(errors) < 1e-5) and errors[-1] < errors[0] / 4
    exact = detection_score(networks[0].outputs(Examples.of(unseen))[0])
    assert separation(unseen, exact) >= 0.9
    model = Model(export.kmc_onnx(networks))
    assert [model(kmc_input(case.head))[0][0] for case in unseen] == pytest.approx(exact, abs=0.002)


def test_a_stopped_run_goes_on_from_its_checkpoint(prepared, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "SAVE_EVERY_S", 0)
    steps = []

    def stop_once(step):
        steps.append(step)
        if steps == [1, 2, 3]:
            raise KeyboardInterrupt

    given = options(tmp_path) | {"report": stop_once, "steps": 4}
    with pytest.raises(KeyboardInterrupt):
        fit_locator(LocatorNet(TRUNKS["scout"]()), prepared[0], **given)
    fit_locator(LocatorNet(TRUNKS["scout"]()), prepared[0], **given)
    assert steps == [1, 2, 3, 3, 4]


def test_prepared_studies_stay_on_disk(hospital, tmp_path, decoder):
    cases = read_cases([hospital], None, print)[:8]
    tracemalloc.start()
    kept = [prepare(case, tmp_path, decoder, SeriesRules()) for case in cases]
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held_bytes < kept[0].head.grey.nbytes


def test_a_hospital_trains_evaluates_and_calibrates(hospital, tmp_path):
    tuned, fresh = tmp_path / "tuned", write_site(tmp_path / "fresh", range(100, 110))
    run("train", hospital, "--from", "open", "--out", tuned, "--work", tmp_path / "work", *BRIEFLY)
    manifest = Bundle.open(tuned).manifest
    for network in ("screener", *TRUNKS):
        assert [data.name for data in manifest.networks[network].data] == ["CT-ICH", "site"]
    assert manifest.threshold.basis == "only 75% specificity, since there were 3 normal studies"
    assert list((tmp_path / "work").glob("*/kmc_curves.png"))

    run("evaluate", hospital, "--model", tuned, "--out", tmp_path / "report", "--prevalence", 0.05)
    report = json.loads((tmp_path / "report/evaluation.json").read_text())
    assert len(report["trained_on"]) == 22
    assert report["studies"]["cases"] == 6
    assert not re.search(
        r'(src|href)="(?!data:)', (tmp_path / "report/evaluation.html").read_text()
    )

    refused = run("calibrate", hospital, "--model", tuned, "--out", tmp_path / "no", check=False)
    assert refused.returncode == 1
    assert "trained on 22" in refused.stderr
    run("calibrate", fresh, "--model", "open", "--out", tmp_path / "set", "--specificity", 0.8)
    scored = run("score", fresh, "--json", "--model", tmp_path / "set").stdout.splitlines()
    assert [json.loads(line)["status"] for line in scored] == ["negative", "positive"] * 5


def test_train_leaves_out_the_series_that_the_service_would(tmp_path):
    site, where = write_site(tmp_path / "site", range(1, 5)), ["--work", tmp_path / "work"]
    refused = run("train", site, "--out", tmp_path / "no", *where, exclude_series=".", check=False)
    assert refused.returncode == 1
    assert refused.stderr.count("Left out") == 4


@pytest.mark.parametrize(("signal", "is_used"), [(0, False), (1.5, True)])
def test_the_papers_models_join_the_decision_only_if_they_add_to_it(signal, is_used):
    rng, results = np.random.default_rng(0), []
    for number in range(400):
        ich = number % 2
        locator, cnn3d, kmc = 1 / (1 + np.exp(-rng.normal([ich, signal * ich, 0])))
        models = ModelScores(locator=locator, cnn3d=cnn3d, kmc=kmc)
        names = dict.fromkeys(("name", "patient", "source", "scanner", "bundle"), str(number))
        results.append(Result(**names, is_study=True, labels=[ich], models=models))
    assert (try_fusion(results, 0.9)[0] is not None) == is_used
