"""`sleepstream dead_letters`."""

import typer

app = typer.Typer()
