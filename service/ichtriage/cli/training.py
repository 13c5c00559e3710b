"""`train`."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from ichtriage.cli import options
from ichtriage.cli.console import progress, say
from ichtriage.cli.models import describe
from ichtriage.errors import IchtriageError
from ichtriage.settings import Settings

commands = Typer()


@commands.command()
def train(
    data: options.Data,
    out: options.NewBundle,
    labels: options.Labels = None,
    start: Annotated[str | None, Option("--from", help="A bundle to start from.")] = None,
    models: Annotated[str, Option(help="Those not named come from --from.")] = "locator,cnn3d,kmc",
    steps: Annotated[
        int, Option(min=0, help="Of the locator's ResNet. 0 keeps a network as --from has it.")
    ] = 1000,
    screener_steps: Annotated[
        int | None, Option(min=0, help="Of its screener.", show_default="--steps")
    ] = None,
    scout_steps: Annotated[
        int | None, Option(min=0, help="Of its scout.", show_default="--steps")
    ] = None,
    reviewer_steps: Annotated[
        int | None,
        Option(min=0, help="Of its reviewer.", show_default="--steps; a quarter with --from"),
    ] = None,
    rate: Annotated[
        float, Option(min=0, help="Scales the step sizes of the networks that --from has.")
    ] = 0.2,
    batches: Annotated[
        int | None,
        Option(min=1, help="Of 23 samples each, in a step.", show_default="what the device fits"),
    ] = None,
    workers: Annotated[
        int | None,
        Option(min=0, help="Processes that make the samples.", show_default="the spare cores"),
    ] = None,
    cnn3d_steps: Annotated[int, Option(min=1, help="Of each of its four networks.")] = 800,
    kmc_effort: Annotated[float, Option(min=0, help="1 is the paper's search.")] = 1.0,
    imagenet: Annotated[bool, Option(help="Start new networks from published weights.")] = True,
    hold_out: Annotated[float, options.share("Of patients, to set the threshold on.")] = 0.2,
    fold: Annotated[int | None, Option(min=0, max=3, help="Hold out this fold instead.")] = None,
    measure_on: Annotated[
        list[Path] | None,
        Option(
            help="A folder to set the threshold on, in place of --hold-out. Repeat it for more."
        ),
    ] = None,
    validated_by: Annotated[
        Path | None, Option(help="An evaluation of the four folds, to take the threshold from.")
    ] = None,
    specificity: Annotated[float, options.share("By study.")] = 0.95,
    seed: Annotated[int, Option(min=0)] = 0,
    work: Annotated[Path, Option(help="For decoded scans and checkpoints.")] = Path(
        "ichtriage-work"
    ),
) -> None:
    """Train a bundle. Run the same command again to resume."""
    from ichtriage.datasets.site_set import read_cases
    from ichtriage.evaluation.summary import Evaluation
    from ichtriage.imaging.series_rules import SeriesRules
    from ichtriage.inference.bundle import Bundle

    try:
        from ichtriage.training import device, pipeline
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
    settings, first = Settings.load(), Bundle.open(start) if start else None
    # A network that the starting bundle lacks is added only when its steps are named.
    has = first.manifest.networks if first else {"screener", "scout", "reviewer"}
    if screener_steps is None:
        screener_steps = steps if "screener" in has else 0
    if scout_steps is None:
        scout_steps = steps if "scout" in has else 0
    if reviewer_steps is None:
        reviewer_steps = (steps // 4 if first else steps) if "reviewer" in has else 0
    recipe = pipeline.Recipe(
        models=names,
        steps={
            "screener": screener_steps,
            "scout": scout_steps,
            "locator": steps,
            "reviewer": reviewer_steps,
        },
        rate=rate,
        batches=batches or device.batches_that_fit(device.best_device()),
        cnn3d_steps=cnn3d_steps,
        kmc_effort=kmc_effort,
        pretrained=imagenet,
        seed=seed,
        hold_out=hold_out,
        fold=fold,
        specificity=specificity,
    )
    cases = read_cases(data, labels, say)
    measured = read_cases(measure_on, None, say) if measure_on else []
    with progress() as task:
        run = pipeline.Run(
            recipe=recipe,
            out=out,
            work=work,
            start=first,
            cross_validation=folds,
            rules=SeriesRules.of(settings),
            workers=device.spare_workers(device.best_device()) if workers is None else workers,
            task=task,
            say=say,
        )
        bundle = pipeline.train(cases, run, measure_on=measured)
    describe(bundle)
