"""Alembic migrations. `corral.store.database` runs them when the server starts."""
