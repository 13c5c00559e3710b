"""`train`, `evaluate`, `calibrate` and `models`."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from ichtriage.cli import options
from ichtriage.cli.console import output, progress, say
from ichtriage.errors import IchtriageError
from ichtriage.settings import Settings

if TYPE_CHECKING:
    from ichtriage.inference.bundle import Bundle
    from ichtriage.training.cases import Case
    from ichtriage.training.report import WorstCases
    from ichtriage.training.results import Result

commands = Typer()

Data = Annotated[
    list[Path], Argument(help="Folders of DICOM studies, or public sets.", metavar="DATA...")
]
Labels = Annotated[Path | None, Option(help="The label table.", show_default="DATA/labels.csv")]
NewBundle = Annotated[Path, Option(help="The folder of the new bundle.")]


def _share(help_text: str) -> Any:
    return Option(min=0.001, max=0.999, help=help_text)


@commands.command()
def train(
    data: Data,
    out: NewBundle,
    labels: Labels = None,
    start: Annotated[str | None, Option("--from", help="A bundle to start from.")] = None,
    models: Annotated[str, Option(help="Those not named come from --from.")] = "locator,cnn3d,kmc",
    steps: Annotated[int, Option(min=0, help="Of the locator. 0 keeps that of --from.")] = 1000,
    scout_steps: Annotated[
        int | None,
        Option(min=0, help="Of the locator's scout.", show_default="--steps; 0 if --from has none"),
    ] = None,
    rate: Annotated[
        float | None, Option(min=0, help="Scales step sizes.", show_default="1; 0.2 with --from")
    ] = None,
    cnn3d_steps: Annotated[int, Option(min=1, help="Of each of its four networks.")] = 800,
    kmc_effort: Annotated[float, Option(min=0, help="1 is the paper's search.")] = 1.0,
    imagenet: Annotated[bool, Option(help="Without --from, start from ImageNet weights.")] = True,
    hold_out: Annotated[float, _share("Of patients, to set the threshold on.")] = 0.2,
    fold: Annotated[int | None, Option(min=0, max=3, help="Hold out this fold instead.")] = None,
    validated_by: Annotated[
        Path | None, Option(help="An evaluation of the four folds, to take the threshold from.")
    ] = None,
    specificity: Annotated[float, _share("By study.")] = 0.9,
    seed: Annotated[int, Option(min=0)] = 0,
    work: Annotated[Path, Option(help="For decoded scans and checkpoints.")] = Path(
        "ichtriage-work"
    ),
) -> None:
    """Train a bundle. Run the same command again to resume."""
    from ichtriage.inference.bundle import Bundle
    from ichtriage.training.site_set import read_cases
    from ichtriage.training.summary import Evaluation

    try:
        from ichtriage.training import pipeline
    except ModuleNotFoundError as error:
        raise IchtriageError(f'training needs {error.name}: pip install ".[train]"') from None
    names = tuple(name for name in pipeline.MODEL_NAMES if name in models.split(","))
    if len(names) != len(models.split(",")):
        raise IchtriageError(f"--models takes any of {','.join(pipeline.MODEL_NAMES)}")
    folds = None
    if validated_by:
        try:
            results = Evaluation.model_validate_json(validated_by.read_bytes()).results
        except ValueError:
            raise IchtriageError(f"{validated_by} is not the JSON of `evaluate`") from None
        folds = [result for result in results if not result.trained_on]
    rate = rate if rate is not None else 0.2 if start else 1.0
    first = Bundle.open(start) if start else None
    if scout_steps is None:
        scout_steps = 0 if first and not first.manifest.scout else steps
    recipe = pipeline.Recipe(
        models=names,
        locator_steps=steps,
        scout_steps=scout_steps,
        locator_rate=rate,
        cnn3d_steps=cnn3d_steps,
        kmc_effort=kmc_effort,
        imagenet=imagenet,
        seed=seed,
        hold_out=hold_out,
        fold=fold,
        specificity=specificity,
    )
    cases = read_cases(data, labels, say)
    with progress() as task:
        bundle = pipeline.train(cases, pipeline.Run(recipe, out, work, first, folds, task, say))
    _describe(bundle)


def _examine(cases: list["Case"], bundles: list["Bundle"]) -> tuple[list["Result"], "WorstCases"]:
    from ichtriage.imaging.decoding import Decoder
    from ichtriage.imaging.series_rules import SeriesRules
    from ichtriage.inference.bundle import usable_cpus
    from ichtriage.inference.scorer import Scorer
    from ichtriage.training.report import WorstCases
    from ichtriage.training.results import Examination, Examiner

    settings = Settings.load()
    examination = Examination(
        [Examiner(Scorer(b, decider=settings.decider, threads=settings.threads)) for b in bundles],
        SeriesRules(settings.include_series, settings.exclude_series),
        Decoder(settings.threads or usable_cpus()),
    )
    results, worst = [], WorstCases()
    with progress() as task:
        advance = task("Scoring", len(cases))
        for result, slab in examination.run(cases):
            results.append(result)
            worst.consider(result, slab)
            advance(len(results))
    return results, worst


@commands.command()
def evaluate(
    data: Data,
    labels: Labels = None,
    model: Annotated[
        list[str] | None,
        Option(help="Repeat it for folds: a case goes to the first that has not trained on it."),
    ] = None,
    out: Annotated[Path, Option(help="For evaluation.json and .html.")] = Path("evaluation"),
    prevalence: Annotated[float | None, _share("Of bleeds at your site, as 0.05.")] = None,
    test_set: Annotated[bool, Option(help="Of RSNA, score fold 4, and not the others.")] = False,
) -> None:
    """Measure a bundle on labelled studies."""
    from ichtriage.inference.bundle import Bundle
    from ichtriage.training import report, summary
    from ichtriage.training.site_set import read_cases

    bundles = [Bundle.open(name) for name in model or [Settings.load().model]]
    cases = [case for case in read_cases(data, labels, say) if case.test_only == test_set]
    if not cases:
        raise IchtriageError("none of the data has a test set")
    out.mkdir(parents=True, exist_ok=True)
    results, worst = _examine(cases, bundles)
    evaluation = summary.summarise(
        results,
        bundles={bundle.manifest.name: bundle.sha256 for bundle in bundles},
        thresholds={bundle.manifest.name: bundle.manifest.threshold.value for bundle in bundles},
        prevalence=prevalence,
        now=datetime.now(UTC),
    )
    (out / "evaluation.json").write_text(evaluation.model_dump_json(indent=1), "utf-8")
    (out / "evaluation.html").write_text(report.render(evaluation, worst), "utf-8")
    if evaluation.trained_on:
        output.print(f"Left out {len(evaluation.trained_on)} cases that the bundle trained on.")
    for title, found in (("studies", evaluation.studies), ("slices", evaluation.slices)):
        if found:
            missing = sum(found.not_assessed.values())
            output.print(
                f"{found.cases} {title}, {found.bleeds} with a bleed, {missing} not assessed"
            )
            for name, value in {"AUC": found.auc, **found.rates}.items():
                output.print(f"  {name.replace('_', ' '):26} {value or 'n/a'}")
    say(f"The report is {out / 'evaluation.html'}")


@commands.command()
def calibrate(
    data: Data,
    out: NewBundle,
    labels: Labels = None,
    model: options.Model = None,
    specificity: Annotated[float | None, _share("Wanted, as 0.9, which is the default.")] = None,
    sensitivity: Annotated[float | None, _share("Wanted, in place of a specificity.")] = None,
) -> None:
    """Copy a bundle, with its threshold set on your own studies."""
    from ichtriage.inference.bundle import Bundle
    from ichtriage.training import bundle_writing, thresholds
    from ichtriage.training.site_set import read_cases

    if specificity and sensitivity:
        raise IchtriageError("give --specificity or --sensitivity, not both")
    bundle = Bundle.open(Settings.load(model=model).model)
    bundle_writing.require_new_folder(out)
    cases = [case for case in read_cases(data, labels, say) if not case.test_only]
    results, _ = _examine(cases, [bundle])
    manifest = thresholds.recalibrated(
        bundle.manifest, results, specificity=specificity or 0.9, sensitivity=sensitivity
    )
    named = manifest.model_copy(update={"name": out.name})
    _describe(bundle_writing.write_bundle(out, named, bundle_writing.files_of(bundle)))


def _describe(bundle: "Bundle") -> None:
    manifest = bundle.manifest
    lines = [
        f"{manifest.name}  ({bundle.folder})",
        f"  SHA-256    {bundle.sha256}",
        f"  Models     {', '.join(sorted(manifest.models))}",
        f"  Decides    locator{', or the fusion of all three' if manifest.fusion else ''}",
        f"  Threshold  {manifest.threshold.value:.3f}: {manifest.threshold.basis}",
        f"  Subtypes   {', '.join(manifest.shown_subtypes) or 'none is shown'}",
        *(f"  Terms      {terms}" for terms in manifest.terms),
    ]
    output.print("\n".join(lines), soft_wrap=True)


@commands.command("models")
def list_models(model: options.Model = None, as_json: options.Json = False) -> None:
    """List the bundles, with their thresholds and terms. The one in use comes first."""
    from ichtriage.inference.bundle import Bundle, shipped_bundles

    for name in dict.fromkeys([Settings.load(model=model).model, *shipped_bundles()]):
        bundle = Bundle.open(name)
        if as_json:
            fields = bundle.manifest.model_dump(mode="json")
            print(json.dumps({**fields, "sha256": bundle.sha256, "terms": bundle.manifest.terms}))
        else:
            _describe(bundle)
