"""`sleepstream users`."""

from pathlib import Path
from typing import Annotated

import typer

from sleepstream.cli.gateway import gateway

app = typer.Typer(help="Export or erase all that is held on a user.", no_args_is_help=True)


@app.command()
def export(user_id: str, out: Annotated[Path, typer.Option(help="The JSON file to write.")]) -> None:
    """Write a user's events, results, alerts and recordings to a file."""
    from sleepstream.files.output import replacing

    with gateway() as client, replacing(out) as scratch:
        scratch.touch(mode=0o600)
        with scratch.open("wb") as file:
            client.export_user(user_id, file)


@app.command()
def erase(user_id: str, yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False) -> None:
    """Erase a user and their recordings for good. The id cannot be used again."""
    if not yes:
        typer.confirm(f"Erase {user_id!r} and their recordings for good?", abort=True)
    with gateway() as client:
        erased = client.erase_user(user_id)
    if erased.found:
        print(f"Erased {user_id!r} and {len(erased.recordings)} recording(s).")
    else:
        print(f"Nothing was held on {user_id!r}: check the spelling. The id is barred from now on.")
