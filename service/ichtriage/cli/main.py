"""The command line. Each command imports what it needs when it runs.

With every module imported here, `send` would take four times as long to start.
"""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option, Typer
from typer.main import get_command

from ichtriage import DISCLAIMER, __version__, logs
from ichtriage.cli import (
    administration,
    doctor,
    evaluating,
    fetching,
    models,
    outcomes,
    scoring,
    sending,
    serving,
    training,
)
from ichtriage.errors import IchtriageError
from ichtriage.settings.fields import CONFIG

app = Typer(
    help="Moves suspected brain bleeds to the top of the reading list.",
    epilog=DISCLAIMER,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in (
    serving,
    scoring,
    sending,
    administration,
    doctor,
    fetching,
    training,
    evaluating,
    models,
    outcomes,
):
    app.add_typer(module.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise Exit


def _use_config(path: Path | None) -> None:
    if path:
        os.environ[CONFIG] = str(Path(path).absolute())


@app.callback()
def _options(
    _config: Annotated[
        Path | None,
        Option(
            "--config", callback=_use_config, expose_value=False, help="A TOML file of settings."
        ),
    ] = None,
    _version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    logs.silence_libraries()


def _offer(option: Any, group: Any) -> None:
    """Let an option of the whole program also follow the name of any command."""
    for command in getattr(group, "commands", {}).values():
        command.params.append(option)
        _offer(option, command)


def main() -> None:
    # Our matrices are small, and BLAS's idle threads would spin on cores that inference needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    program = get_command(app)
    _offer(program.params[0], program)
    try:
        program(prog_name="ichtriage")
    except IchtriageError as error:
        sys.exit(f"ichtriage: {error}")
    except OSError as error:
        sys.exit(f"ichtriage: {error.filename or 'error'}: {error.strerror or error}")
