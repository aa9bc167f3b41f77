import importlib
from pathlib import Path

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from relay.shared.database.postgres import postgres_engine
from relay.shared.database.sqlite import sqlite_engine

SERVICES = Path(__file__).parents[2] / "services"


def test_the_migrations_make_exactly_the_tables_that_the_services_declare(migrated_sqlite, database_url):
    files = [
        file.relative_to(root) for root in SERVICES.iterdir() for file in root.glob("relay/**/*tables.py")
    ]
    declared = {importlib.import_module(".".join(file.with_suffix("").parts)).metadata for file in files}
    engine = postgres_engine(database_url) if database_url else sqlite_engine(migrated_sqlite)
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), list(declared)) == []
    engine.dispose()
