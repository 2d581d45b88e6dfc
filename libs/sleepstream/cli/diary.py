"""`sleepstream diary`."""

import datetime as dt
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sleepstream import diary as method
from sleepstream.cli.options import refuse_overwriting
from sleepstream.cli.reading import with_mapping
from sleepstream.collector import collect_seldom
from sleepstream.errors import InputError, SleepstreamError

if TYPE_CHECKING:
    from sleepstream.diary.features.windows import Diaries
    from sleepstream.files.mapping import FileMapping

app = typer.Typer(help="Train, run, evaluate and publish sleep diary models.", no_args_is_help=True)

Diary = Annotated[Path, typer.Argument(metavar="DIARY.csv", help="A table with a row for each user and night.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed and input give the same result.")]
ProgrammeFile = Annotated[
    Path | None, typer.Option("--programme", metavar="P.toml", help="By default, the shipped insomnia programme.")
]
Events = Annotated[
    Path | None, typer.Option(metavar="EVENTS.csv", help="Journey events, for prescriptions and questionnaires.")
]
AllowSimulated = Annotated[
    bool,
    typer.Option(
        "--allow-simulated",
        envvar="SLEEPSTREAM_ALLOW_SIMULATED_MODELS",
        help="The platform is a demo that serves them.",
    ),
]
_QUIET_S = 3


@contextmanager
def _progress(label: str) -> Iterator[Callable[[float], None]]:
    """A bar in a terminal, and an occasional line in a log. Call the result with the share done."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    logged_at, logged_share = time.monotonic(), -1.0
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=1)

        def show(share: float) -> None:
            nonlocal logged_at, logged_share
            bar.update(task, completed=share)
            if bar.disable and share >= logged_share + 0.05 and time.monotonic() > logged_at + _QUIET_S:
                logged_at, logged_share = time.monotonic(), share
                typer.echo(f"{label}: {share:.0%}", err=True)

        yield show


def _stored_diaries() -> "Diaries":
    from sleepstream.diary.promotion import real_diaries
    from sleepstream.settings import Settings
    from sleepstream.store.database import open_database
    from sleepstream.store.diaries import stored_entries

    return real_diaries(stored_entries(open_database(Settings.load())))


@app.command()
@with_mapping("diary")
def train(
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.")],
    diary: Annotated[Path | None, typer.Argument(metavar="DIARY.csv", help="A row for each user and night.")] = None,
    stored: Annotated[bool, typer.Option("--stored", help="Use the platform's diaries. Implies --hold-out.")] = False,
    hold_out: Annotated[
        bool, typer.Option("--hold-out", help="Keep a fifth of users for `publish` to judge on.")
    ] = False,
    seed: Seed = 0,
    programme: ProgrammeFile = None,
    *,
    mapping: "FileMapping",
) -> None:
    """Train a model, and print what it measured on held-out users."""
    if stored == (diary is not None):
        raise InputError("Give either a diary file or --stored")
    refuse_overwriting([out], [diary, programme])
    with _progress("Training") as progress:
        if diary:
            model = method.train(
                diary, hold_out=hold_out, seed=seed, programme=programme, mapping=mapping, progress=progress
            )
        else:
            from sleepstream.diary.promotion import is_held_out
            from sleepstream.diary.training import fit

            diaries = _stored_diaries()
            model = fit(diaries[~is_held_out(diaries)], seed=seed, progress=progress)
    model.save(out)
    typer.echo(json.dumps({"version": model.version, "simulated": model.simulated, **model.figures}, indent=2))


@app.command()
@with_mapping("diary")
def predict(
    diary: Diary,
    out: Annotated[Path, typer.Option(metavar="OUT.csv", help="The table to write.")],
    model: Annotated[Path | None, typer.Option(help="From `train`. Without one, the starter model is used.")] = None,
    programme: ProgrammeFile = None,
    events: Events = None,
    *,
    mapping: "FileMapping",
) -> None:
    """Write the estimate, forecasts, intervals, reasons and advice for each entry."""
    from sleepstream.files.output import write_csv

    refuse_overwriting([out], [diary, model, programme, events])
    collect_seldom()
    with _progress("Predicting") as progress:
        table = method.predict(diary, model, programme=programme, events=events, mapping=mapping, progress=progress)
        write_csv(table, out)


@app.command()
@with_mapping("diary")
def summarise(
    diary: Diary,
    out: Annotated[Path, typer.Option(metavar="OUT.csv", help="The table to write.")],
    programme: ProgrammeFile = None,
    events: Events = None,
    *,
    mapping: "FileMapping",
) -> None:
    """Write each user's weekly summaries, with the sleep window that the programme would propose."""
    from sleepstream.files.output import write_csv

    refuse_overwriting([out], [diary, programme, events])
    write_csv(method.summarise(diary, programme=programme, events=events, mapping=mapping), out)


@app.command()
@with_mapping("diary")
def evaluate(
    diary: Diary,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where report.json and report.html go.")],
    folds: Annotated[int, typer.Option(min=2, help="Folds of users.")] = 10,
    ablation_folds: Annotated[int, typer.Option(min=0, help="Each costs seven more trainings.")] = 2,
    seed: Seed = 0,
    programme: ProgrammeFile = None,
    *,
    mapping: "FileMapping",
) -> None:
    """Cross-validate the model and the recommenders against the baselines."""
    if out.is_file():
        raise InputError(f"{out} is a file, and --out names the report's folder")
    with _progress("Evaluating") as progress:
        results = method.evaluate(
            diary,
            folds=folds,
            ablation_folds=ablation_folds,
            seed=seed,
            programme=programme,
            mapping=mapping,
            progress=progress,
        )
    results.save(out)
    typer.echo(f"Mean squared error\n{results.to_frame().round(3).to_string()}\nSee {out / 'report.html'}")


@app.command()
def simulate(
    out: Annotated[Path, typer.Option(metavar="DIARY.csv", help="The table to write.")],
    users: Annotated[int, typer.Option(min=1, max=100_000)] = 300,
    days: Annotated[int, typer.Option(min=1, max=366)] = 20,
    seed: Seed = 0,
) -> None:
    """Write made-up diaries that end today, to try the other commands on."""
    from sleepstream.files.output import write_csv

    write_csv(method.simulate(users=users, days=days, seed=seed), out)


@app.command()
@with_mapping("diary")
def publish(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="From `train`.")],
    against: Annotated[
        Path | None, typer.Option(metavar="DIARY.csv", help="Judge on these, not the stored ones.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Publish without judging.")] = False,
    allow_simulated: AllowSimulated = False,
    *,
    mapping: "FileMapping",
) -> None:
    """Put a model into service, if it beats the current one on held-out users."""
    from sleepstream.client.kafka import KafkaClient
    from sleepstream.diary.features.windows import Diaries
    from sleepstream.diary.files import read_entries
    from sleepstream.diary.model.trained import MODEL_NAME, DiaryModel
    from sleepstream.diary.promotion import CHALLENGES, Challenges, judge, serving, succeeding
    from sleepstream.programme import Programmes
    from sleepstream.settings import Settings

    candidate, settings = DiaryModel.load(model), Settings.load()
    if candidate.simulated and not allow_simulated:
        raise InputError(
            f"{model.name} was trained on simulated data, which only a demo serves (see --allow-simulated)"
        )
    with KafkaClient(settings) as client:
        published = client.current_model(MODEL_NAME)
        current = serving(published, allow_simulated=allow_simulated)
        if current.version == candidate.version:
            typer.echo(f"{candidate.version} is in service already.")
            return
        reason = "it was not judged"
        if not force:
            questions = Programmes.load(settings.programme).default.questions or None
            diaries = Diaries.from_entries(read_entries(against, mapping, questions)) if against else _stored_diaries()
            challenges = Challenges.of(client.current_model(CHALLENGES), current)
            promote, reason = judge(candidate, current, diaries, lost=challenges.lost)
            if not promote:
                client.publish([challenges.one_more(challenges.nights, dt.datetime.now(dt.UTC))])
                raise SleepstreamError(f"{model.name} is not shown to be better: {reason}. See --against and --force")
        client.publish([succeeding(candidate, published)])
    typer.echo(f"Published {candidate.version}: {reason}.")


@app.command()
def delete(
    user_id: str,
    date: Annotated[dt.datetime, typer.Argument(formats=["%Y-%m-%d"], help="The morning on which the night ended.")],
) -> None:
    """Delete a user's entry for one night, and its results, from the platform."""
    from sleepstream.cli.gateway import gateway

    with gateway() as client:
        found = any(entry.date == date.date() for entry in client.diary(user_id))
        # Even so: the entry may still be on its way to the database.
        client.delete_entry(user_id, date.date())
    typer.echo("Deleted." if found else f"No entry of {user_id!r} was stored for {date:%Y-%m-%d}: check both.")


@app.command()
def models() -> None:
    """List the models, oldest first, with their errors in training and in service. The last is in service."""
    from rich.console import Console
    from rich.table import Table

    from sleepstream.diary.model.starter import Starter
    from sleepstream.diary.model.trained import MODEL_NAME
    from sleepstream.diary.promotion import rolled_back_at
    from sleepstream.settings import Settings
    from sleepstream.store.database import open_database
    from sleepstream.store.diaries import live_errors
    from sleepstream.store.models import model_history

    engine = open_database(Settings.load())
    live, figures = live_errors(engine), ("users", "nights", "forecast_mse", "estimate_mse")
    table = Table("version", *figures, "live_nights", "live_forecast_mse", "live_estimate_mse", "note", box=None)
    for event in (Starter.shipped().to_event(), *model_history(engine, MODEL_NAME)):
        notes = ["simulated"] * event.simulated + ["rollback"] * bool(rolled_back_at(event))
        cells = [*(event.figures.get(name, "") for name in figures), *live.get(event.version, [""] * 3)]
        table.add_row(event.version, *map(str, cells), ", ".join(notes))
    Console(markup=False, width=140).print(table)


@app.command()
def rollback(
    to: Annotated[str | None, typer.Option(metavar="VERSION", help="One that `models` lists, or own-mean.")] = None,
    allow_simulated: AllowSimulated = False,
) -> None:
    """Return to the model that the current one replaced."""
    from sleepstream.client.kafka import KafkaClient
    from sleepstream.diary import promotion
    from sleepstream.diary.model.trained import MODEL_NAME
    from sleepstream.settings import Settings
    from sleepstream.store.database import open_database
    from sleepstream.store.models import model_history

    settings = Settings.load()
    with KafkaClient(settings) as client:
        # The recorder may not have stored the latest yet.
        published = [*model_history(open_database(settings), MODEL_NAME), client.current_model(MODEL_NAME)]
        history = [event for event in published if event and (allow_simulated or not event.simulated)]
        event = promotion.rollback(history, dt.datetime.now(dt.UTC), to)
        client.publish([event])
    typer.echo(f"Rolled back to {event.version}.")
