"""Alembic steps that bring an older store up to `schema.REVISION`."""
