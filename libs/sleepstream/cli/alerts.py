"""`sleepstream alerts`."""

from typing import Annotated, Literal

import typer

from sleepstream.cli.gateway import checked, gateway, print_rows

app = typer.Typer(help="List the alerts and comments that wait for a person, and work on alerts.", no_args_is_help=True)

Programme = Annotated[str | None, typer.Option(metavar="NAME", help="Only this programme's.")]
Note = Annotated[str | None, typer.Option(metavar="TEXT", help="For the audit trail.")]
_COLUMNS = ("alert_id", "user_id", "programme", "kind", "urgency", "state", "due_at", "overdue", "assignee", "reasons")


@app.command("list")
def list_alerts(
    programme: Programme = None,
    overdue: Annotated[
        bool, typer.Option("--overdue", help="Only safety alerts that are past their deadline.")
    ] = False,
) -> None:
    """List the unresolved alerts, the most urgent first."""
    from sleepstream.api.alerts import AlertFilter

    wanted = checked(AlertFilter, state="overdue" if overdue else "unresolved", programme=programme)
    with gateway() as client:
        print_rows(({name: getattr(each, name) for name in _COLUMNS} for each in client.alerts(wanted)), "None waits.")


@app.command("raise")
def raise_alert(
    user_id: str,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="For the care team. No notification carries it.")],
    urgency: Literal["now", "today", "soon"] = "today",
    programme: Annotated[str | None, typer.Option(metavar="NAME", help="If the user is in several.")] = None,
) -> None:
    """Raise a safety alert by hand. The team is chased until a person has it."""
    from sleepstream.api.alerts import NewAlert
    from sleepstream.events.therapy import URGENCIES

    level = next(number for number, name in URGENCIES.items() if name == urgency)
    with gateway() as client:
        alert = client.raise_alert(user_id, checked(NewAlert, reason=reason, urgency=level, programme=programme))
    print(f"Raised {alert.alert_id} in {alert.programme}. It is due at {alert.due_at:%Y-%m-%d %H:%M} UTC.")


@app.command()
def acknowledge(alert_id: str, note: Note = None) -> None:
    """Say that you have seen an alert. A safety alert must still be resolved in time."""
    _act(alert_id, action="acknowledge", note=note)


@app.command()
def resolve(
    alert_id: str,
    outcome: Annotated[str, typer.Option(help="re-engaged, contacted, unreachable, left, false-alarm or other.")],
    note: Note = None,
) -> None:
    """Close an alert with what came of it."""
    _act(alert_id, action="resolve", outcome=outcome, note=note)


def _act(alert_id: str, **fields: str | None) -> None:
    from sleepstream.api.alerts import AlertAction

    with gateway() as client:
        alert = client.act(alert_id, checked(AlertAction, **fields))
    print(f"{alert.alert_id} is {alert.state}.")


@app.command()
def comments(programme: Programme = None) -> None:
    """List the diary comments that nobody has marked as read."""
    with gateway() as client:
        print_rows(client.unread_comments(programme=programme), "Every comment has been read.")
