"""`evaluate` and `calibrate`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from ichtriage.cli import columns, options
from ichtriage.cli.console import output, progress, say
from ichtriage.cli.models import describe
from ichtriage.errors import IchtriageError
from ichtriage.settings import Settings

if TYPE_CHECKING:
    from ichtriage.datasets.cases import Case
    from ichtriage.evaluation.report import WorstCases
    from ichtriage.evaluation.results import Result
    from ichtriage.evaluation.summary import Evaluation
    from ichtriage.inference.bundle import Bundle

commands = Typer()


def _examine(cases: list["Case"], bundles: list["Bundle"]) -> tuple[list["Result"], "WorstCases"]:
    from ichtriage.evaluation.report import WorstCases
    from ichtriage.evaluation.results import Examination, Examiner
    from ichtriage.imaging.decoding import Decoder
    from ichtriage.imaging.series_rules import SeriesRules
    from ichtriage.inference.bundle import usable_cpus
    from ichtriage.inference.scorer import Scorer

    settings = Settings.load()
    examination = Examination(
        [Examiner(Scorer.from_settings(settings, b.folder)) for b in bundles],
        SeriesRules.of(settings),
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
    data: options.Data,
    labels: options.Labels = None,
    model: Annotated[
        list[str] | None,
        Option(help="Repeat it for folds: a case goes to the first that has not trained on it."),
    ] = None,
    against: Annotated[
        str | None, Option(help="Another bundle, to compare with on the same studies.")
    ] = None,
    out: Annotated[
        Path, Option(help="For evaluation.html, evaluation.json and studies.csv.")
    ] = Path("evaluation"),
    prevalence: Annotated[float | None, options.share("Of bleeds at your site, as 0.05.")] = None,
    test_set: Annotated[bool, Option(help="Of RSNA, score fold 4, and not the others.")] = False,
    accession_column: columns.Accession = None,
    label_column: columns.Label = None,
    report_column: columns.Report = None,
) -> None:
    """Measure a bundle on labelled studies."""
    from ichtriage.datasets.label_table import Headings
    from ichtriage.datasets.site_set import read_data
    from ichtriage.evaluation import report, summary
    from ichtriage.inference.bundle import Bundle
    from ichtriage.spreadsheets import write_table

    bundles = [Bundle.open(name) for name in model or [Settings.load().model]]
    other, baseline = Bundle.open(against) if against else None, None
    headings = Headings(accession=accession_column, label=label_column, report=report_column)
    with TemporaryDirectory(prefix="ichtriage-") as scratch:
        found = read_data(data, labels, say, scratch=Path(scratch), headings=headings)
        cases = [case for case in found.cases + found.unlabelled if case.test_only == test_set]
        if not cases:
            raise IchtriageError("none of the data has a test set")
        out.mkdir(parents=True, exist_ok=True)
        results, worst = _examine(cases, bundles)
        if other:
            theirs, _ = _examine(cases, [other])
            baseline = summary.baseline(other.manifest.name, other.sha256, theirs, results)
    evaluation = summary.summarise(
        results,
        bundles={bundle.manifest.name: bundle.sha256 for bundle in bundles},
        thresholds={bundle.manifest.name: bundle.manifest.threshold.value for bundle in bundles},
        prevalence=prevalence,
        now=datetime.now(UTC),
        without_images=found.without_images,
        against=baseline,
    )
    (out / "evaluation.json").write_text(evaluation.model_dump_json(indent=1), "utf-8")
    (out / "evaluation.html").write_text(report.render(evaluation, worst), "utf-8")
    write_table(out / "studies.csv", report.study_rows(evaluation))
    output.print("\n".join(_headlines(evaluation)), soft_wrap=True)
    say(f"The report is {out / 'evaluation.html'}, and the scores are in {out / 'studies.csv'}.")


def _headlines(evaluation: "Evaluation") -> Iterator[str]:
    if evaluation.trained_on:
        yield f"Left out {len(evaluation.trained_on)} cases that the bundle trained on."
    if evaluation.without_images:
        yield f"Rows without images: {len(evaluation.without_images)}."
    for title in ("studies", "slices"):
        if found := getattr(evaluation, title):
            missing, normal = sum(found.not_assessed.values()), found.normals_not_assessed
            apart = f" ({normal} of them normal, and left out of the figures)" if normal else ""
            counts = f"{found.cases} {title}, {found.bleeds} with a bleed, {missing} not assessed"
            yield counts + apart
            for name, value in {"AUC": found.auc, **found.rates}.items():
                yield f"  {name.replace('_', ' '):26} {value or 'n/a'}"
        if evaluation.against and (differences := getattr(evaluation.against, title)):
            yield f"Gain over {evaluation.against.name}, on the {title} that neither trained on"
            for name, d in differences.items():
                yield f"  {name.replace('auc', 'AUC'):26} {d.gain}: {d.conclusion}"


@commands.command()
def calibrate(
    data: options.Data,
    out: options.NewBundle,
    labels: options.Labels = None,
    model: options.Model = None,
    specificity: Annotated[
        float | None, options.share("Wanted, as 0.95, which is the default.")
    ] = None,
    sensitivity: Annotated[
        float | None, options.share("Wanted, in place of a specificity.")
    ] = None,
) -> None:
    """Copy a bundle, with its threshold set on your own studies."""
    from ichtriage.datasets.site_set import read_cases
    from ichtriage.evaluation import thresholds
    from ichtriage.inference.bundle import Bundle
    from ichtriage.training import bundle_writing

    if specificity and sensitivity:
        raise IchtriageError("give --specificity or --sensitivity, not both")
    bundle = Bundle.open(Settings.load(model=model).model)
    bundle_writing.require_new_folder(out)
    with TemporaryDirectory(prefix="ichtriage-") as scratch:
        cases = read_cases(data, labels, say, scratch=Path(scratch))
        results, _ = _examine([case for case in cases if not case.test_only], [bundle])
    manifest = thresholds.recalibrated(
        bundle.manifest, results, specificity=specificity or 0.95, sensitivity=sensitivity
    )
    for remark in thresholds.remarks(results, manifest.threshold.value):
        say(remark)
    named = manifest.model_copy(update={"name": out.name})
    describe(bundle_writing.write_bundle(out, named, bundle_writing.files_of(bundle)))
