"""Saving, versions, enabling, importing and duplicating."""

import asyncio

from tests.core.refusals import refused


def source(word="one", id="flow", then="say"):
    return f"""\
# Kept as written.
format: 1
id: {id}
steps:
  start: {{type: trigger.manual, next: {then}}}
  say: {{type: log, with: {{message: {word}}}}}
"""


async def save(relay, text, base, **more):
    return await relay.call("SaveWorkflow", source=text, base_version=base, **more)


async def said(relay):
    return (await relay.finished(await relay.start())).step["say"].outputs["message"]


async def test_a_broken_draft_is_saved_and_leaves_the_last_valid_version_running(relay):
    await save(relay, source(), 0)
    await relay.call("SetEnabled", id="flow", enabled=True)
    for base, broken in enumerate([source("two", then="nowhere"), "steps: [unclosed"], 1):
        saved = (await save(relay, broken, base, id="flow")).workflow
        assert (saved.version, saved.valid_version, saved.enabled) == (base + 1, 1, True)
        assert saved.problems[0].blocking and saved.problems[0].line
        assert await said(relay) == "one"
    await relay.call("SetEnabled", id="flow", enabled=False)
    with refused("FAILED_PRECONDITION", "cannot be enabled"):
        await relay.call("SetEnabled", id="flow", enabled=True)


async def test_of_two_saves_of_one_version_the_second_is_refused_with_the_difference(relay):
    await save(relay, source(), 0)
    answers = await asyncio.gather(save(relay, source("left"), 1), save(relay, source("right"), 1))
    winner = "left" if answers[0].saved else "right"
    (loser,) = [each for each in answers if not each.saved]
    assert f"+  say: {{type: log, with: {{message: {winner}}}}}" in loser.difference
    assert (await relay.call("GetWorkflow", id="flow")).source == source(winner)
    assert not (await save(relay, source("new"), 0)).saved


async def test_versions_can_be_listed_compared_and_restored(relay):
    await save(relay, source(), 0)
    await save(relay, source("two"), 1)
    await relay.call("SetEnabled", id="flow", enabled=True)
    difference = (await relay.call("CompareVersions", id="flow", from_version=1, to_version=2)).difference
    assert "-  say: {type: log, with: {message: one}}" in difference
    await relay.call("RestoreVersion", id="flow", version=1)
    versions = (await relay.call("ListVersions", id="flow")).versions
    assert [each.version for each in versions] == [3, 2, 1]
    assert all(each.author and each.saved_at.seconds for each in versions)
    assert await said(relay) == "one"
    assert "enabled: true" in (await relay.call("GetWorkflow", id="flow")).source
    with refused("NOT_FOUND", "no version 9"):
        await relay.call("RestoreVersion", id="flow", version=9)


async def test_apply_updates_by_id_and_a_file_with_problems_changes_nothing(sqlite_relay):
    off, on = "enabled: false\n", "enabled: true\n"
    files = [source() + off, source() + off, source() + on, source("two") + on, source(then="x")]
    answers = [await sqlite_relay.call("Apply", source=each) for each in files]
    assert [(each.result, each.version) for each in answers] == [
        ("created", 1),
        ("unchanged", 1),
        ("updated", 1),
        ("updated", 2),
        ("refused", 0),
    ]
    assert await said(sqlite_relay) == "two"


async def test_importing_never_overwrites(sqlite_relay):
    files = [source(), source("two"), source(id="bad", then="x"), "not: [yaml"]
    answers = [await sqlite_relay.call("ImportWorkflow", source=each) for each in files]
    assert [(each.workflow.id, each.repair_draft, each.workflow.enabled) for each in answers] == [
        ("flow", False, False),
        ("flow-repair", True, False),
        ("bad-repair", True, False),
        ("imported-repair", True, False),
    ]
    assert (await sqlite_relay.call("GetWorkflow", id="flow")).source == source()


async def test_a_copy_starts_disabled_and_a_deleted_workflows_jobs_stay(sqlite_relay):
    await sqlite_relay.apply(source() + "enabled: true\n")
    job = await sqlite_relay.finished(await sqlite_relay.start())
    copy = (await sqlite_relay.call("DuplicateWorkflow", id="flow")).workflow
    assert (copy.id, copy.enabled, copy.valid_version) == ("flow-copy", False, 1)
    with refused("ALREADY_EXISTS", "already"):
        await sqlite_relay.call("DuplicateWorkflow", id="flow", new_id="flow-copy")
    await sqlite_relay.call("DeleteWorkflow", id="flow")
    assert [each.id for each in (await sqlite_relay.call("ListWorkflows")).workflows] == ["flow-copy"]
    assert "# Kept as written." in (await sqlite_relay.call("GetJob", id=job.id, with_source=True)).source


async def test_enabling_checks_credentials_and_webhook_paths_as_they_are_now(sqlite_relay):
    def hook(id):
        return source(id=id).replace("trigger.manual", "trigger.webhook, with: {path: in, credential: key}")

    async def enable(id):
        return (await sqlite_relay.call("SetEnabled", id=id, enabled=True)).workflow

    for id in ("first", "second"):
        await save(sqlite_relay, hook(id), 0)
    with refused("FAILED_PRECONDITION", "key"):
        await enable("first")
    await sqlite_relay.credential("key", "webhook_secret", secret="a-long-enough-secret")
    assert (await enable("first")).valid_version == 1
    with refused("FAILED_PRECONDITION", "first"):
        await enable("second")
    await sqlite_relay.call("DeleteCredential", id="key")
    first = (await sqlite_relay.call("ListWorkflows")).workflows[0]
    assert "key" in first.problems[0].message


async def test_settings_that_make_no_sense_are_refused_whole(sqlite_relay):
    with refused("INVALID_ARGUMENT", "job_cap"):
        await sqlite_relay.settings(job_cap=0, retention_days=7)
    with refused("INVALID_ARGUMENT", "no setting cap"):
        await sqlite_relay.call("UpdateSettings", fields=["cap"])
    settings = (await sqlite_relay.call("GetSettings")).settings
    assert (settings.job_cap, settings.queue_limit, settings.retention_days) == (64, 100_000, 30)
