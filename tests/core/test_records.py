import asyncio
from collections import Counter

from relay.executor.records import steps as record_steps
from tests.core.refusals import refused
from tests.core.steps import end, for_each, in_stock, log, record, stock, transaction
from tests.harness import workflow


async def race(relay, steps, slug):
    """Fifty jobs, let go together."""
    await relay.apply(workflow(steps))
    await relay.settings(paused=True)
    job_ids = await asyncio.gather(*(relay.start() for _ in range(50)))
    await relay.settings(paused=False)
    await relay.idle()
    return Counter([(await relay.job(each)).step[slug].outcome for each in job_ids])


async def test_of_fifty_jobs_racing_on_one_update_if_exactly_one_wins(relay):
    await stock(relay, tape={"state": "new"})
    claim = record(
        "update_if", {"any": "say"}, id="tape", expected={"state": "new"}, values={"state": "${job.id}"}
    )
    assert await race(relay, {"claim": claim, "say": log()}, "claim") == {"updated": 1, "conflict": 49}
    winner = await relay.job((await in_stock(relay))["tape"]["state"])
    assert winner.step["claim"].outputs["status"] == "updated"


async def test_of_fifty_jobs_racing_for_the_last_item_in_stock_exactly_one_gets_it(relay):
    await stock(relay, tapes={"count": 1})
    take = transaction(
        {"op": "create", "values": {"state": "ordered"}},
        {"op": "increment", "id": "tapes", "field": "count", "by": -1, "floor": 0},
    )
    assert await race(relay, {"take": take}, "take") == {"committed": 1, "conflict": 49}
    records = await in_stock(relay)
    assert (records["tapes"]["count"], len(records)) == (0, 2)
    ended = Counter((job.status, job.reason) for job in await relay.jobs())
    assert ended == {("succeeded", ""): 1, ("cancelled", "no_route"): 49}


async def test_records_are_made_found_changed_and_deleted_with_their_values_converted(relay):
    await stock(relay)
    values = {"code": "${trigger.payload}", "count": "12", "due": "2027-01-01T01:00:00+01:00"}
    job = await relay.run(
        {
            "make": record("create", "find", values=values),
            "find": record("find", "change", where={"count": 12}),
            "change": record("update", "again", id="${steps.find.id}", values={"state": "done"}),
            "again": record("create", {"conflict": "wrong"}, values=values),
            "wrong": record("create", {"invalid_request": "drop"}, values={"count": "${'many'}"}),
            "drop": record("delete", "gone", id="${steps.make.id}"),
            "gone": record("get", {"not_found": "done"}, id="${steps.make.id}"),
            "done": end(),
        },
        "a\0'b",
    )
    assert (job.status, "done" in job.step, await in_stock(relay)) == ("succeeded", True, {})
    expected = {"code": "a\0'b", "state": "done", "count": 12, "due": "2027-01-01T00:00:00Z"}
    assert job.step["change"].outputs["values"] == expected


async def test_a_search_with_no_match_is_not_found_unless_that_is_allowed(sqlite_relay):
    await stock(sqlite_relay)
    job = await sqlite_relay.run(
        {
            "one": record("find", {"not_found": "any"}, where={"code": "4711"}),
            "any": record("find", where={"code": "4711"}, allow_empty=True),
        }
    )
    assert (job.status, job.step["any"].outputs["records"]) == ("succeeded", [])


async def test_a_search_gives_all_or_fails_unless_it_has_a_limit(sqlite_relay, monkeypatch):
    await stock(sqlite_relay)
    fill = transaction(*[{"op": "create", "values": {"state": "new"}}] * 501)
    await sqlite_relay.run({"a": fill | {"next": {"committed": "b"}}, "b": fill})
    found = (await sqlite_relay.run({"find": record("find")})).step["find"].outputs
    assert (found["count"], found["truncated"]) == (1002, False)

    monkeypatch.setattr(record_steps, "_MOST_FOUND", 1001)
    job = await sqlite_relay.run({"find": record("find")})
    assert (job.reason, "More than 1,001 records of stock match" in job.message) == ("invalid_request", True)
    found = (await sqlite_relay.run({"find": record("find", limit=2)})).step["find"].outputs
    assert (found["count"], found["truncated"]) == (2, True)


async def test_a_transaction_takes_its_operations_by_their_step_types_too(sqlite_relay):
    await stock(sqlite_relay)
    change = transaction(
        {"type": "record.create", "id": "tapes", "values": {"count": 1}},
        {"type": "increment", "id": "tapes", "field": "count"},
        {"op": "record.update", "id": "tapes", "values": {"state": "new"}},
    )
    assert (await sqlite_relay.run({"change": change})).status == "succeeded"
    tapes = (await in_stock(sqlite_relay))["tapes"]
    assert (tapes["count"], tapes["state"]) == (2, "new")


async def test_a_refused_update_never_passes_for_one_that_worked(sqlite_relay):
    await stock(sqlite_relay, tape={"state": "private"})

    def claim(next, id="tape"):
        return record("update_if", next, id=id, expected={"state": "new"}, values={"state": "mine"})

    job = await sqlite_relay.run(
        {"claim": claim({"any": "say"}, id="other"), "say": log("${steps.claim.status}")}
    )
    assert job.step["say"].outputs == {"message": "not_found"}

    job = await sqlite_relay.run({"each": for_each([1, 2], {"claim": claim({})}, on_item_error="continue")})
    assert (job.status, job.reason, "conflict" in job.message) == ("cancelled", "no_route", True)
    assert "private" not in str(job)

    await sqlite_relay.apply(
        workflow({"claim": claim({"any": "done"}), "done": end()}, "block", {"type": "trigger.block"})
    )
    job = await sqlite_relay.run(
        {"call": {"type": "flow.block", "with": {"block": "block"}, "next": "say"}, "say": log()}
    )
    assert (job.status, job.reason, "say" in job.step) == ("cancelled", "no_route", False)


async def test_a_value_that_does_not_suit_its_setting_is_named_in_plain_words(sqlite_relay):
    await stock(sqlite_relay)
    job = await sqlite_relay.run({"find": record("find", limit="${trigger.payload}")}, 0)
    assert job.message == "find: limit: should be greater than or equal to 1."


async def test_changing_a_collection_never_loses_a_value(sqlite_relay):
    await stock(sqlite_relay, a={"state": "new"}, b={"state": "new"})
    for fields in [{"code": "text"}, {"state": "integer"}, {"state": {"type": "text", "unique": True}}]:
        with refused("FAILED_PRECONDITION", "The record"):
            await sqlite_relay.apply({"format": 1, "collection": "stock", "fields": fields})
    assert [each["state"] for each in (await in_stock(sqlite_relay)).values()] == ["new", "new"]
