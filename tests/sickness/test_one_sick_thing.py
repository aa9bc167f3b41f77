"""One sick thing stops only the jobs that need it. Each row runs a node as a process on each database."""

import asyncio

import pytest

from tests.sickness import callers, internals, jobs, services, sizes, storages
from tests.sickness.scene import Scene

TABLE = {
    "an undeclared share hangs": storages.HungShare,
    "a declared share hangs": storages.HungStorage,
    "a watched share hangs": storages.HungWatchFolder,
    "the scratch share hangs": storages.HungScratch,
    "a storage is away": storages.StorageAway,
    "a service is down": services.ServiceDown,
    "a service is failing": services.ServiceFailing,
    "a service is rate-limiting": services.ServiceRateLimiting,
    "a service is slow": services.ServiceSlow,
    "a service is silent": services.ServiceSilent,
    "an SFTP server is frozen": services.FrozenSftpServer,
    "expressions are heavy": jobs.HeavyExpressions,
    "answers are of 16 MiB": jobs.BigAnswer,
    "a job outgrows memory": jobs.JobThatOutgrowsMemory,
    "a job kills its process": jobs.JobThatKillsItsProcess,
    "a step type is unknown": jobs.UnknownStepType,
    "headers never end": callers.EndlessHeaders,
    "headers never come": callers.AbsentHeaders,
    "outbox rows are unreadable": internals.UnreadableOutboxRows,
    "outbox rows get INTERNAL": internals.RefusedOutboxRows,
    "a background loop raises": internals.RaisingLoop,
    "a field changes": sizes.FieldChange,
    "500 workflows are listed": sizes.LongListOfWorkflows,
    "100,000 records are searched": sizes.LookUpAmongManyRecords,
    "a loop is wider than its pool": jobs.LoopWiderThanItsPool,
    "a small file parses huge": jobs.SmallFileThatParsesHuge,
    "the queue is full": callers.FullQueue,
    "fifty passwords are wrong": callers.WrongPasswords,
    "a service token is wrong": internals.WrongServiceToken,
}


@pytest.mark.parametrize("row", TABLE.values(), ids=[name.replace(" ", "_") for name in TABLE])
async def test_other_jobs_end_the_editor_answers_and_the_node_stops_while(
    row, postgres_url, tmp_path, bring_up
):
    urls = {"sqlite": "", "postgres": postgres_url}

    async def on(database):
        (folder := tmp_path / database).mkdir()
        try:
            # Short of pytest's own limit, which would end the whole run.
            async with Scene(folder, urls[database], bring_up) as scene, asyncio.timeout(220):
                await cross(row(scene), scene)
        except Exception as error:
            error.add_note(f"This was on {database}.")
            raise

    # Side by side, since each mostly waits.
    outcomes = await asyncio.gather(*map(on, row.databases), return_exceptions=True)
    for failure in filter(None, outcomes):
        raise failure


async def cross(sick, scene):
    await sick.open()
    await scene.furnish()
    await sick.prepare()

    await sick.begin()
    await sick.confirm()
    await sick.other_job_ends()
    await scene.editor_answers()
    await sick.is_on_the_attention_list()
    await sick.confirm()

    if sick.cured_live:
        # First with no restart, since a new start forgets the calls that were stuck.
        await sick.cure()
        await sick.recovers()
        await sick.begin()
        await sick.other_job_ends()
        await sick.confirm()

    await scene.stops_on_sigterm()

    if sick.cured_after_restart:
        await scene.node.start()
        await sick.other_job_ends()
        await sick.is_on_the_attention_list()
        await sick.cure()
        await sick.recovers()
