"""`sleepstream diary`."""

import typer

app = typer.Typer()
