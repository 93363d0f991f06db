"""Alembic runs this, with the connection that `ServerDatabase.migrate` has locked."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
