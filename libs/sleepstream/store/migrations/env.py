"""Alembic runs this on the connection that `open_database` has locked."""

from alembic import context

# Doctest collection imports this file outside Alembic.
if hasattr(context, "config"):
    context.configure(connection=context.config.attributes["connection"], render_as_batch=True)
    context.run_migrations()
