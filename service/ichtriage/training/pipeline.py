"""`ichtriage train`: from labelled cases to a bundle with its threshold."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ichtriage.datasets.cases import Case
from ichtriage.datasets.fingerprint import KnownHeads, patient_fingerprint
from ichtriage.errors import IchtriageError
from ichtriage.evaluation.results import TRAINED_ON, Examination, Examiner, Result
from ichtriage.imaging.series_rules import SeriesRules
from ichtriage.inference.bundle import Bundle, usable_cpus
from ichtriage.inference.manifest import (
    DataSet,
    LocatorNetwork,
    Manifest,
    ModelName,
    ModelRecord,
    Threshold,
    TrainedOn,
)
from ichtriage.inference.scorer import Scorer
from ichtriage.reasons import Reason
from ichtriage.training import trainers
from ichtriage.training.bundle_writing import files_of, require_new_folder, write_bundle
from ichtriage.training.calibration import calibrated
from ichtriage.training.data.cache import Prepared
from ichtriage.training.data.preparing import prepare_all
from ichtriage.training.data.splits import patient_folds, split_patients
from ichtriage.training.export import halved

MODEL_NAMES: tuple[ModelName, ...] = ("locator", "cnn3d", "kmc")
FOLDS = 4
MIN_STUDIES_A_CLASS = 2
# Two sets can hold the very same slice. Slices of different people come no nearer than 16 bits.
SAME_SLICE_BITS = 8


@dataclass(frozen=True)
class Recipe:
    models: tuple[ModelName, ...]
    steps: Mapping[LocatorNetwork, int]
    """A network with none is kept from the starting bundle, if that has it."""
    rate: float
    """Scales the step sizes of the starting bundle's networks. New ones learn at the full rate."""
    batches: int
    cnn3d_steps: int
    kmc_effort: float
    pretrained: bool
    seed: int
    hold_out: float
    fold: int | None
    specificity: float


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    out: Path
    work: Path
    start: Bundle | None
    cross_validation: Sequence[Result] | None
    rules: SeriesRules
    workers: int
    task: trainers.Task
    say: Callable[[str], None]


def train(cases: Sequence[Case], run: Run, *, measure_on: Sequence[Case] = ()) -> Bundle:
    """Train on `cases`. The patients of `measure_on` are held out, to set the threshold on."""
    require_new_folder(run.out)
    recipe = run.recipe
    if not ("locator" in recipe.models and recipe.steps["locator"]) and run.start is None:
        raise IchtriageError("a bundle needs a locator: train one, or name a bundle with --from")
    measured = _new_to_start([case for case in measure_on if not case.test_only], run)
    kept_out = {case.patient for case in measured}
    prepared = _prepare([case for case in cases if case.patient not in kept_out], run)
    training, held = _split(_without_test_cases(prepared, run), run, is_measured=bool(measured))
    held_out = [*(case.case for case in held), *measured]
    _require_both_classes(training, recipe)
    if all(case.ich for case in held_out):
        raise IchtriageError("no normal case is held out to set the threshold on; add more")
    work = _work_folder(training, run)
    run.say(
        f"Training on {len(training)} cases, with {len(held_out)} held out. Notes go to {work}."
    )
    job = trainers.Job(
        training=training,
        held_out=held,
        start=run.start,
        seed=recipe.seed,
        rate=recipe.rate,
        batches=recipe.batches,
        workers=run.workers,
        work=work,
        task=run.task,
    )
    manifest, files = _train_models(job, run)
    with TemporaryDirectory(dir=work) as draft:
        unseen = _score_held_out(write_bundle(Path(draft, "draft"), manifest, files), held_out, run)
    (work / f"{run.out.name}-held-out.jsonl").write_text(
        "".join(f"{r.model_dump_json()}\n" for r in unseen), "utf-8"
    )
    manifest = calibrated(
        manifest,
        unseen,
        cross_validation=run.cross_validation,
        specificity=recipe.specificity,
        say=run.say,
    )
    return write_bundle(run.out, manifest, files)


def _work_folder(training: Sequence[Prepared], run: Run) -> Path:
    """Runs that differ only in each network's steps or rate share a folder, and so checkpoints."""
    start_files = run.start.manifest.files if run.start else {}
    identity = (
        (run.recipe.seed, run.recipe.batches, run.recipe.pretrained),
        [digest for name, digest in start_files.items() if name.endswith(".safetensors")],
        [(case.fingerprint, case.case.labels.tolist()) for case in training],
    )
    work = run.work / f"run-{hashlib.sha256(repr(identity).encode()).hexdigest()[:8]}"
    work.mkdir(mode=0o700, parents=True, exist_ok=True)
    return work


def _train_models(job: trainers.Job, run: Run) -> tuple[Manifest, dict[str, bytes]]:
    """The bundle's files, and a manifest with no threshold yet."""
    recipe, start = run.recipe, run.start
    files = files_of(start) if start else {}
    records = start.manifest.networks if start else {}
    pretrained_terms = [start.manifest.pretrained_terms] if start else []
    for name, trunk in trainers.TRUNKS.items():
        if "locator" in recipe.models and (steps := recipe.steps[name]):
            if recipe.pretrained and name not in records:
                pretrained_terms.append(trunk.TERMS)
            files |= trainers.train_locator(job, name, steps=steps, pretrained=recipe.pretrained)
            records[name] = _record(job.training, records.get(name), steps, recipe.seed)
    if "locator" in recipe.models and (steps := recipe.steps["screener"]):
        files |= trainers.train_screener(job, files["locator.safetensors"], steps=steps)
        records["screener"] = _record(job.training, records["locator"], steps, recipe.seed)
    if "cnn3d" in recipe.models:
        steps = recipe.cnn3d_steps
        files |= trainers.train_cnn3d(job, steps=steps)
        records["cnn3d"] = _record(job.studies, records.get("cnn3d"), steps, recipe.seed)
    if "kmc" in recipe.models:
        files |= trainers.train_kmc(job, effort=recipe.kmc_effort)
        records["kmc"] = _record(job.whole_studies, None, 0, recipe.seed)
    files |= {name: halved(content) for name, content in files.items() if name.endswith(".onnx")}
    files[TRAINED_ON] = _trained_on(job.training, files.get(TRAINED_ON))
    manifest = Manifest(
        name=run.out.name,
        files={},
        models={name: records[name] for name in MODEL_NAMES if name in records},
        screener=records.get("screener"),
        scout=records.get("scout"),
        reviewer=records.get("reviewer"),
        pretrained_terms="; ".join(filter(None, pretrained_terms)) or None,
        threshold=Threshold(value=0.5, basis="not set"),
    )
    return manifest, files


def _new_to_start(cases: Sequence[Case], run: Run) -> list[Case]:
    """Those whose patients the starting bundle has not trained on. No other can measure it."""
    if run.start is None:
        return list(cases)
    known = set(TrainedOn.model_validate_json(run.start.read(TRAINED_ON)).patients)
    return [case for case in cases if patient_fingerprint(case.patient) not in known]


def _prepare(cases: Sequence[Case], run: Run) -> list[Prepared]:
    report, prepared = run.task("Reading cases", len(cases)), []
    results = prepare_all(cases, run.work / "heads", run.rules, processes=usable_cpus())
    for done, (case, result) in enumerate(zip(cases, results, strict=True), start=1):
        if isinstance(result, Reason):
            run.say(f"Left out {case.name}: {result.sentence}")
        else:
            prepared.append(result)
        report(done)
    return prepared


def _without_test_cases(cases: Sequence[Prepared], run: Run) -> list[Prepared]:
    tests = [case for case in cases if case.case.test_only]
    known = KnownHeads((case.fingerprint for case in tests), within_bits=SAME_SLICE_BITS)
    leaked = {c.case.patient for c in cases if not c.case.test_only and c.fingerprint in known}
    for patient in sorted(leaked):
        run.say(f"Left out {patient}: one of its pictures is in the test set.")
    return [case for case in cases if not case.case.test_only and case.case.patient not in leaked]


def _split(
    cases: Sequence[Prepared], run: Run, *, is_measured: bool
) -> tuple[list[Prepared], list[Prepared]]:
    """Those to train on, and those to hold out. `is_measured` says that others are held out too."""
    recipe, held_out = run.recipe, list[Prepared]()
    if recipe.fold is not None:
        folds = patient_folds(cases, count=FOLDS, seed=recipe.seed)
        held_out = [case for case in cases if folds[case.case.patient] == recipe.fold]
    elif not is_measured:
        candidates = cases
        if run.cross_validation is not None:
            # Cross-validation has measured the rest, so only a check of the threshold is left.
            bleeding = {case.case.patient for case in cases if case.case.ich}
            candidates = [c for c in cases if c.case.is_study and c.case.patient not in bleeding]
        _, held_out = split_patients(candidates, share=recipe.hold_out, seed=recipe.seed)
    held = {case.patient for case in _new_to_start([case.case for case in held_out], run)}
    return (
        [case for case in cases if case.case.patient not in held],
        [case for case in cases if case.case.patient in held],
    )


def _require_both_classes(training: Sequence[Prepared], recipe: Recipe) -> None:
    whole_only = set(recipe.models) != {"locator"}
    patients = {(c.case.patient, c.case.ich) for c in training if c.case.is_study or not whole_only}
    counts = Counter(ich for _, ich in patients)
    if min(counts[True], counts[False]) < MIN_STUDIES_A_CLASS:
        raise IchtriageError(
            f"too few to train on: {counts[True]} patients with a bleed and {counts[False]} "
            f"without{', counting whole studies only' if whole_only else ''}"
        )


def _record(
    cases: Sequence[Prepared], earlier: ModelRecord | None, steps: int, seed: int
) -> ModelRecord:
    data = {data_set.name: data_set for data_set in (earlier.data if earlier else [])}
    for source, count in Counter(c.case.source for c in cases if not c.case.is_part).items():
        data[source.name] = DataSet(name=source.name, terms=source.terms, cases=count)
    return ModelRecord(
        data=list(data.values()), steps=steps + (earlier.steps if earlier else 0), seed=seed
    )


def _trained_on(training: Sequence[Prepared], earlier: bytes | None) -> bytes:
    record = TrainedOn.model_validate_json(earlier) if earlier else TrainedOn()
    heads = {case.fingerprint for case in training if case.case.is_study}
    patients = set(map(patient_fingerprint, {case.case.patient for case in training}))
    joined = TrainedOn(
        heads=sorted({*record.heads, *heads}), patients=sorted({*record.patients, *patients})
    )
    return joined.model_dump_json().encode()


def _score_held_out(draft: Bundle, held_out: Sequence[Case], run: Run) -> list[Result]:
    report, results = run.task("Scoring held-out cases", len(held_out)), []
    examination = Examination([Examiner(Scorer(draft))], run.rules)
    for done, (result, _) in enumerate(examination.run(held_out), start=1):
        # The starting bundle may know the scan under another patient's ID.
        if not result.trained_on:
            results.append(result)
        report(done)
    return results
