"""`sleepstream keys`."""

import typer

app = typer.Typer()
