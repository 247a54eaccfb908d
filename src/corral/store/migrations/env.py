"""Alembic's entry point: migrate on the connection that the caller holds, inside its transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], render_as_batch=True)
context.run_migrations()
