"""`sleepstream psg`."""

import typer

app = typer.Typer()
