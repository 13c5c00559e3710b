"""Each model learns from generated heads, and its ONNX agrees with it. This shows no accuracy."""

import json
import re
import tracemalloc
from contextlib import closing
from dataclasses import replace

import numpy as np
import onnx
import pytest
import safetensors.torch
import torch

from ichtriage.errors import IchtriageError
from ichtriage.imaging.decoding import Decoder
from ichtriage.inference.bundle import Bundle, Model
from ichtriage.inference.cnn3d import cnn3d_input, cnn3d_score
from ichtriage.inference.kmc import kmc_input
from ichtriage.inference.locator import locate
from ichtriage.inference.locator_input import locator_input
from ichtriage.inference.verdict import ModelScores
from ichtriage.outcomes.statistics import auc
from ichtriage.training import checkpoint, export
from ichtriage.training.cache import prepare
from ichtriage.training.cnn3d_fit import fit_cnn3d
from ichtriage.training.cnn3d_net import Cnn3d, Cnn3dEnsemble
from ichtriage.training.fusion import try_fusion
from ichtriage.training.kmc_fit import Examples, fit_kmc
from ichtriage.training.kmc_search import detection_score
from ichtriage.training.locator_fit import fit_locator, slab_logits
from ichtriage.training.locator_net import LocatorNet
from ichtriage.training.results import Result
from ichtriage.training.site_set import read_cases
from ichtriage.training.splits import split_patients
from tests.rig import studies
from tests.rig.service import run

pytestmark = pytest.mark.xdist_group("training")
BRIEFLY = ["--steps", 2, "--cnn3d-steps", 1, "--kmc-effort", 0.002]


def write_site(folder, seeds):
    rows = ["path,ich"]
    for seed in seeds:
        centre = (28 * (-1) ** (seed // 2), seed % 7 * 4 - 12, 5)
        images = studies.head(
            seed % 2 and centre,
            seed=seed,
            radius_mm=22,
            size=128,
            thickness_mm=10,
            AccessionNumber=f"00{seed}",
            PatientID=f"P{seed}",
        )
        studies.save(images, folder / f"s{seed}")
        rows.append(f"s{seed},{seed % 2}")
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder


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
            [prepare(c, cache, decoder) for c in read_cases([hospital], None, print)],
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


def test_the_locator_learns_from_study_labels_and_its_int8_onnx_agrees(prepared, tmp_path):
    (training, unseen), net = prepared, LocatorNet()
    net.load_state_dict(safetensors.torch.load(Bundle.open("open").read("locator.safetensors")))
    # It now misses every bleed. With nothing painted in, only the study labels can mend that.
    net.blood.bias.data -= 10
    assert max(slab_logits(net.eval()(as_input(case))[0]).max() for case in unseen) < 0
    unpainted = [replace(case, paintable=np.zeros_like(case.paintable)) for case in training]
    fit_locator(net, unpainted, steps=15, **options(tmp_path))
    calibration = (locator_input(case.head, np.arange(15)) for case in training[:4])
    model = Model(export.locator_onnx(net, calibration), 1)
    assert all((locate(model, case.head).score > 0.5) == case.case.ich for case in unseen)
    assert disagreement(net, model, unseen[0]) < 1


def test_the_shipped_int8_locator_agrees_with_its_own_weights(prepared):
    bundle, net = Bundle.open("default"), LocatorNet().eval()
    net.load_state_dict(safetensors.torch.load(bundle.read("locator.safetensors")))
    bleed = next(case for case in prepared[1] if case.case.ich)
    assert disagreement(net, bundle.load_models(1)["locator"], bleed) < 0.6


@pytest.mark.parametrize("name", ["default", "open"])
def test_no_shipped_weight_can_overflow_on_a_cpu_without_vnni(name):
    graph = onnx.load_from_string(Bundle.open(name).read("locator.onnx")).graph
    weights = [onnx.numpy_helper.to_array(t) for t in graph.initializer if t.data_type == t.INT8]
    assert len(weights) > 20
    assert 2 * 255 * max(np.abs(w.astype(int)).max() for w in weights) < 2**15


def test_cnn3d_learns_from_study_labels_and_its_onnx_agrees(prepared, tmp_path):
    training, unseen = prepared
    torch.manual_seed(0)
    ensemble = Cnn3dEnsemble([fit_cnn3d(Cnn3d(), training, steps=90, **options(tmp_path))])
    model = Model(export.cnn3d_onnx(ensemble), 1)
    scores = [cnn3d_score(model, case.head) for case in unseen]
    assert separation(unseen, scores) >= 0.9
    with torch.no_grad():
        exact = ensemble(torch.as_tensor(cnn3d_input(unseen[0].head))[None, None])
    assert scores[0] == pytest.approx(exact.item(), abs=1e-4)


def test_kmc_learns_with_a_falling_error_and_its_onnx_agrees(prepared):
    training, unseen = prepared
    networks = [
        tried[0] for tried in fit_kmc(training, seed=0, effort=1, report=lambda _step: None)
    ]
    errors = [point.error for point in networks[0].curve]
    assert all(np.diff(errors) < 1e-5) and errors[-1] < errors[0] / 4
    exact = detection_score(networks[0].outputs(Examples.of(unseen))[0])
    assert separation(unseen, exact) >= 0.9
    model = Model(export.kmc_onnx(networks), 1)
    assert [model(kmc_input(case.head))[0][0] for case in unseen] == pytest.approx(exact, abs=1e-4)


def test_a_stopped_run_goes_on_from_its_checkpoint(prepared, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "SAVE_EVERY_S", 0)
    steps = []

    def stop_once(step):
        steps.append(step)
        if steps == [1, 2, 3]:
            raise KeyboardInterrupt

    given = options(tmp_path) | {"report": stop_once, "steps": 4}
    with pytest.raises(KeyboardInterrupt):
        fit_locator(LocatorNet(), prepared[0], **given)
    fit_locator(LocatorNet(), prepared[0], **given)
    assert steps == [1, 2, 3, 3, 4]


def test_prepared_studies_stay_on_disk(hospital, tmp_path, decoder):
    cases = read_cases([hospital], None, print)[:8]
    tracemalloc.start()
    kept = [prepare(case, tmp_path, decoder) for case in cases]
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held_bytes < kept[0].head.grey.nbytes


def test_a_hospital_trains_evaluates_and_calibrates(hospital, tmp_path):
    tuned, fresh = tmp_path / "tuned", write_site(tmp_path / "fresh", range(100, 110))
    run("train", hospital, "--from", "open", "--out", tuned, "--work", tmp_path / "work", *BRIEFLY)
    manifest = Bundle.open(tuned).manifest
    assert [data.name for data in manifest.models["locator"].data] == ["CT-ICH", "site"]
    assert list((tmp_path / "work").glob("*/kmc_curves.png"))

    run("evaluate", hospital, "--model", tuned, "--out", tmp_path / "report", "--prevalence", 0.05)
    report = json.loads((tmp_path / "report/evaluation.json").read_text())
    assert (len(report["trained_on"]), report["studies"]["cases"]) == (22, 6)
    assert not re.search(
        r'(src|href)="(?!data:)', (tmp_path / "report/evaluation.html").read_text()
    )

    refused = run("calibrate", hospital, "--model", tuned, "--out", tmp_path / "no", check=False)
    assert (refused.returncode, "trained on 22" in refused.stderr) == (1, True)
    run("calibrate", fresh, "--model", "open", "--out", tmp_path / "set", "--specificity", 0.8)
    scored = run("score", fresh, "--json", "--model", tmp_path / "set").stdout.splitlines()
    assert [json.loads(line)["status"] for line in scored] == ["negative", "positive"] * 5


def test_an_unassessed_bleed_counts_as_a_miss(tmp_path):
    write_site(tmp_path, range(1, 5))
    for path in sorted((tmp_path / "s1").iterdir())[4:]:
        path.unlink()
    run("evaluate", tmp_path, "--out", tmp_path / "report")
    figures = json.loads((tmp_path / "report/evaluation.json").read_text())["studies"]
    assert (figures["not_assessed"], figures["rates"]["sensitivity"]["value"]) == (
        {"incomplete_head": 1},
        0.5,
    )


def test_a_label_table_as_excel_saves_it(hospital, tmp_path):
    table, said = tmp_path / "labels.csv", []
    table.write_text(
        "My labels\r\n\r\nAccession Number;ICH;SDH\r\n"
        "1;TRUE;1\r\n;;\r\n002; no ;\r\n1;1;1\r\n3;;\r\n",
        "utf-16",
    )
    cases = read_cases([hospital], table, said.append)
    assert [case.labels.tolist() for case in cases] == [[1, -1, -1, -1, -1, 1], [0] * 6]
    assert "repeats line 4" in said[0] and "has no label" in said[1]


def test_unknown_and_conflicting_rows_are_named(hospital, tmp_path):
    (table := tmp_path / "labels.csv").write_text("path,ich\ns1,1\nnowhere,0\ns1,0\ns2,maybe\n")
    with pytest.raises(IchtriageError, match=r"line 3: 'nowhere'.*lines 2 and 4.*line 5: 'maybe'"):
        read_cases([hospital], table, print)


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
