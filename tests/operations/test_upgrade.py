import shutil

import pytest
from sqlalchemy import inspect, text

from relay.shared import data_folder
from relay.shared.database.postgres import postgres_engine
from relay.shared.database.schema import MIGRATIONS, known_revisions, migrate
from relay.shared.database.sqlite import sqlite_engine
from relay.shared.errors import NotNow
from tests.harness.in_process import InProcess
from tests.hooks.hooked import LOG

CURRENT = known_revisions()[-1]
SOUND = ["CREATE TABLE novelties (id TEXT)", "UPDATE jobs SET message = 'upgraded'"]


@pytest.fixture
def engine(data, database_url):
    engine = postgres_engine(database_url) if database_url else sqlite_engine(data / data_folder.DATABASE)
    yield engine
    engine.dispose()


def next_release(folder, *migrations):
    """Today's migrations, and one more for each list of statements."""
    shutil.copytree(MIGRATIONS, folder := folder / "migrations")
    previous = CURRENT
    for number, statements in enumerate(migrations, 9000):
        lines = [
            f"from alembic import op\nrevision, down_revision = '{number}', '{previous}'\ndef upgrade():"
        ]
        lines += [f"    op.execute({statement!r})" for statement in statements]
        (folder / f"versions/{number}_next.py").write_text("\n".join(lines))
        previous = number
    return folder


async def test_a_migration_that_fails_midway_changes_nothing_and_the_old_version_still_starts(
    data, database_url, engine, tmp_path
):
    async with InProcess(data, database_url) as relay:
        job = await relay.run(LOG)
    with pytest.raises(NotNow, match=r"could not be upgraded, and is unchanged.*absent"):
        migrate(engine, next_release(tmp_path, SOUND, ["DROP TABLE history", "DROP TABLE absent"]))
    assert not inspect(engine).has_table("novelties")
    engine.dispose()
    async with InProcess(data, database_url) as relay:
        assert await relay.job(job.id) == job
        assert (await relay.run(LOG)).status == "succeeded"


async def test_an_older_relay_refuses_a_newer_database(data, database_url, engine, tmp_path):
    migrate(engine, next_release(tmp_path, SOUND))
    with pytest.raises(NotNow, match="from a newer Relay"):
        await InProcess(data, database_url).__aenter__()
    with engine.connect() as connection:
        assert connection.scalar(text("SELECT version_num FROM alembic_version")) == "9000"


async def test_sqlite_is_copied_before_an_upgrade_and_the_copy_takes_the_node_back(data, command, tmp_path):
    async with InProcess(data) as relay:
        job = await relay.run(LOG)
    engine = sqlite_engine(data / data_folder.DATABASE)
    migrate(engine, next_release(tmp_path, SOUND))
    engine.dispose()
    assert (data / f"relay.db.{CURRENT}").stat().st_mode & 0o077 == 0
    assert (await command("restore", data / f"relay.db.{CURRENT}", "--data", data, "--replace")).status == 0
    async with InProcess(data) as relay:
        assert await relay.job(job.id) == job
