"""`sleepstream dropout`."""

import typer

app = typer.Typer()
