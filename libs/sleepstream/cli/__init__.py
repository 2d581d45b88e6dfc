"""The `sleepstream` command. Heavy libraries are imported inside the commands that use them."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from sleepstream.advice import commanding
from sleepstream.cli import (
    alerts,
    caseload,
    dead_letters,
    diary,
    dropout,
    enrolments,
    export,
    keys,
    outcomes,
    platform,
    programmes,
    psg,
    publish,
    reading,
    rehearse,
    therapy,
    trial,
    users,
)
from sleepstream.errors import InputError, SleepstreamError
from sleepstream.files.account import accounts, summary

app = typer.Typer(
    help="The open event back end for digital sleep programmes.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # Tracebacks with local variables would show health data.
    pretty_exceptions_enable=False,
)
app.add_typer(platform.app)
app.add_typer(reading.app)
app.add_typer(export.app)
app.add_typer(rehearse.app)
app.add_typer(outcomes.app)
app.add_typer(publish.app, name="publish")
app.add_typer(diary.app, name="diary")
app.add_typer(therapy.app, name="therapy")
app.add_typer(psg.app, name="psg")
app.add_typer(dropout.app, name="dropout")
app.add_typer(trial.app, name="trial")
dropout.app.add_typer(programmes.dropout_models)
app.add_typer(programmes.app, name="programmes")
app.add_typer(alerts.app, name="alerts")
app.add_typer(enrolments.app, name="enrolments")
app.add_typer(caseload.app, name="caseload")
app.add_typer(keys.app, name="keys")
app.add_typer(users.app, name="users")
app.add_typer(dead_letters.app, name="dead-letters")

# By a command's first words. The smallest extra matters: `all` brings PyTorch.
_EXTRAS = {
    "diary": ("diary", "rehearse", "serve diary", "serve trainer"),
    "review": ("psg review",),
    "scoring": ("psg", "serve scoring"),
    "dropout": ("dropout", "serve dropout", "serve learner"),
    "trial": ("trial",),
    "gateway": ("serve gateway",),
    "recorder": ("serve recorder", "migrate"),
    "notifier": ("serve notifier",),
    "files": ("publish diary", "publish journey", "publish wearable", "export", "programmes apply"),
    "edf": ("publish psg", "inspect"),
}


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"sleepstream {version('sleepstream')}")
        raise typer.Exit


@app.callback()
def _account_for_files(
    context: typer.Context,
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    context.with_resource(commanding(""))
    read = context.with_resource(accounts())
    context.call_on_close(lambda: typer.echo(text, err=True) if (text := summary(read)) else None)


def main() -> None:
    try:
        app()
    except SleepstreamError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except ModuleNotFoundError as error:
        command = " ".join(sys.argv[1:])
        extra = next((extra for extra, commands in _EXTRAS.items() if command.startswith(commands)), "all")
        print(f"error: this command needs {error.name}: install sleepstream with its `{extra}` extra", file=sys.stderr)
        sys.exit(1)
