import asyncio
import json
import random
from contextlib import contextmanager

import pytest
from sqlalchemy import text

from relay.executor.records import changes, running, search, steps
from relay.executor.records.copies import as_rehearsed
from relay.executor.records.search import Scout, find_anywhere
from relay.executor.records.store import Collection
from relay.shared import clock
from relay.shared.database import is_postgres
from relay.shared.encryption import Keyring, new_key
from relay.shared.errors import AlreadyExists, NotFound, Unavailable
from tests.catdv.house import in_turn
from tests.core.refusals import refused
from tests.core.steps import log, record
from tests.growth.counting import counting
from tests.growth.filling import fill, order, orders, plain_digest
from tests.harness import NodeProcess, eventually, workflow

MANY = 8000
HOOK = {"type": "trigger.webhook", "with": {"auth": "none"}}


def on_orders(name, **settings):
    return {"type": f"record.{name}", "with": {"collection": "orders", **settings}}


def together(*operations):
    listed = [{"collection": "orders"} | each for each in operations]
    return {"type": "record.transaction", "with": {"operations": listed}}


async def stocked(relay, count, name="orders"):
    await relay.apply(orders(name))
    await relay.database.write(lambda tx: fill(tx, count, name))


async def listed(client, **where):
    page = await client.call("ListRecords", collection="orders", where_json=json.dumps(where), page_size=1000)
    return {each.id: json.loads(each.values_json) for each in page.records}


async def save(client, id, **values):
    await client.call("SaveRecord", collection="orders", record={"id": id, "values_json": json.dumps(values)})


async def leftovers(relay):
    keys = "SELECT name FROM collections UNION SELECT collection FROM records UNION "
    keys += "SELECT collection FROM record_values UNION SELECT name FROM node_values WHERE name LIKE 'coll%'"
    return set(await relay.database.read(lambda tx: tx.scalars(text(keys)).all())) - {"orders"}


async def tidied(relay):
    async def nothing_left():
        return not await leftovers(relay)

    await eventually(nothing_left)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(changes, "_VALUES_AT_ONCE", 40)


class Pause:
    """Holds a change between two transactions, once it has reached a stage."""

    def __init__(self, relay, stage):
        self.reached, self.go_on = asyncio.Event(), asyncio.Event()
        changer, database = relay.node.services["executor"].parts.collections, relay.database
        pause = self

        class Turn:
            async def __aenter__(self):
                change = await database.read(lambda tx: changes.change_of(tx, "orders"))
                if change and change.stage == stage:
                    pause.reached.set()
                    await pause.go_on.wait()

            async def __aexit__(self, *_):
                pass

        changer._turn = Turn()


async def test_steps_and_calls_on_a_few_records_read_few_rows_of_a_large_collection(relay):
    if relay.database.shared:
        # Statistics that know only other collections are the ones that mislead.
        for name in ("first", "second"):
            await stocked(relay, 300, name)
        frozen = "ALTER TABLE {0} SET (autovacuum_enabled = false); ANALYZE {0}"
        for table in ("records", "record_values"):
            await relay.database.write(
                lambda tx, table=table: tx.exec_driver_sql(frozen.format(table)).close()
            )
    await stocked(relay, MANY)
    few = in_turn(
        get=on_orders("get", where={"order": "o7000"}),
        both=on_orders("get", where={"state": "new", "order": "o7000"}),
        rare=on_orders("find", where={"desk": "west", "copies": 6000}),
        common=on_orders("find", where={"state": "done"}, limit=3),
        first=on_orders("find", limit=3),
        change=on_orders("update", where={"order": "o9"}, values={"state": "gone"}),
        make=on_orders("create", values={"order": "fresh"}),
        drop=on_orders("delete", where={"copies": 7500}),
        count=together({"op": "increment", "where": {"order": "o11"}, "field": "copies", "by": MANY}),
    )
    with counting(relay.database) as counts:
        jobs = [await relay.rehearse(workflow(few)), await relay.run(few)]
        assert list(await listed(relay, order="o7000")) == ["r7000"]
        page = await relay.call("ListRecords", collection="orders", page_token=f"{6000:022}", page_size=2)
        await save(relay, "r5", order="renamed")
    for job in jobs:
        assert job.status == "succeeded", job.message
        assert [job.step[each].outputs["id"] for each in ("get", "both", "rare")] == [
            "r7000",
            "r7000",
            "r6000",
        ]
        assert [each["id"] for each in job.step["common"].outputs["records"]] == ["r0", "r1", "r2"]
    assert [each.id for each in page.records] == ["r6001", "r6002"]
    assert max(counts.reads + counts.writes) < MANY / 10

    if relay.database.shared:
        with counting(relay.database) as counts:
            await relay.apply(orders(copies={"type": "text", "unique": True}))
        assert max(counts.writes) < MANY * 20


async def test_a_search_of_the_whole_collection_does_not_hold_the_writer(sqlite_relay, monkeypatch):
    monkeypatch.setattr(search, "_REACH_IN_COMMIT", 100)
    await stocked(sqlite_relay, MANY)
    last, wide = f"r{MANY - 1}", {"state": "new", "desk": "east"}
    wide_steps = in_turn(
        oldest=on_orders("find", where={"state": "new"}, limit=1),
        none=on_orders("find", where={"desk": None}, allow_empty=True),
        get=on_orders("get", where=wide),
        change=on_orders("update", where=wide, values={"copies": -1}),
        move=together(
            {"op": "update", "where": wide, "values": {"desk": "west"}},
            {"op": "update", "id": "r5000", "values": {"desk": "east"}},
            {"op": "get", "where": wide},
        ),
    )
    with counting(sqlite_relay.database) as counts:
        jobs = [await sqlite_relay.rehearse(workflow(wide_steps)), await sqlite_relay.run(wide_steps)]
    for job in jobs:
        assert job.status == "succeeded", job.message
        assert (job.step["oldest"].outputs["id"], job.step["none"].outputs["count"]) == (f"r{MANY // 2}", 0)
        assert job.step["get"].outputs["id"] == job.step["change"].outputs["id"] == last
        assert [each["id"] for each in job.step["move"].outputs["results"]] == [last, "r5000", "r5000"]
    assert list(await listed(sqlite_relay, copies=-1)) == [last]
    assert max(counts.writes) < MANY / 10 < max(counts.reads)


async def test_a_wide_write_sees_what_was_written_since_its_search(sqlite_relay, monkeypatch):
    monkeypatch.setattr(search, "_REACH_IN_COMMIT", 100)
    await stocked(sqlite_relay, 1000)
    look_ahead, loop = Scout.look_ahead, asyncio.get_running_loop()

    def overtaken(*given):
        found = look_ahead(*given)
        asyncio.run_coroutine_threadsafe(save(sqlite_relay, "r700", desk="east"), loop).result()
        return found

    monkeypatch.setattr(Scout, "look_ahead", overtaken)
    job = await sqlite_relay.run({"drop": on_orders("delete", where={"state": "new", "desk": "east"})})
    assert "More than one record of orders matches" in job.message
    assert list(await listed(sqlite_relay, state="new", desk="east")) == ["r700", "r999"]


@pytest.mark.parametrize("rehearsed", [False, True])
async def test_random_writes_and_searches_agree_with_a_plain_list(relay, monkeypatch, rehearsed):
    monkeypatch.setattr(search, "_FIRST_REACH", 2)
    await stocked(relay, 60)
    keys, choose = relay.node.services["executor"].parts.keys, random.Random(7)
    before = await listed(relay)
    choices = {"state": ["new", "done", None], "desk": ["east", "west", None], "copies": [1, 2, None]}
    choices["order"] = ["o1", "o2", "other", None]

    def some_values():
        return {name: choose.choice(choices[name]) for name in choose.sample([*choices], choose.randrange(3))}

    def play(tx):
        real = Collection(tx, keys, "orders", writing=True)
        collection = as_rehearsed(tx, keys, "orders", "job", True, find_anywhere) if rehearsed else real
        model = {f"r{number}": order(number, 60) for number in range(60)}
        for _ in range(150):
            id, values = f"r{choose.randrange(70)}", some_values()
            taken = values.get("order") in {each["order"] for key, each in model.items() if key != id} - {
                None
            }
            write = collection.update if id in model else collection.create
            if id in model and choose.random() < 0.3:
                assert collection.delete(id) == model.pop(id)
                with pytest.raises(NotFound):
                    collection.get(id)
            elif taken:
                with pytest.raises(AlreadyExists):
                    write(id, values)
            else:
                write(id, values)
                model[id] = model.get(id, dict.fromkeys(choices)) | values
            where, limit = some_values(), choose.choice([1, 3, 100])
            found = [
                (row.id, collection.values_of(row)) for row in collection.rows(collection.find(where, limit))
            ]
            assert found == [each for each in model.items() if where.items() <= each[1].items()][:limit]
        return model

    after = await relay.database.write(play)
    assert await listed(relay) == (before if rehearsed else after)


async def test_changing_and_deleting_a_large_collection_never_holds_the_writer_for_long(
    sqlite_relay, monkeypatch
):
    monkeypatch.setattr(changes, "_VALUES_AT_ONCE", 100)
    await stocked(sqlite_relay, 2000)
    with counting(sqlite_relay.database) as counts:
        await sqlite_relay.apply(orders(copies={"type": "text", "unique": True}))
        assert await listed(sqlite_relay, copies=1999) == {"r1999": order(1999, 2000) | {"copies": "1999"}}
        await sqlite_relay.call("DeleteCollection", name="orders")
        await sqlite_relay.apply(orders())
        assert await listed(sqlite_relay) == {}
    await tidied(sqlite_relay)
    assert max(counts.writes) < 2000 / 2


async def test_a_record_far_on_that_does_not_fit_refuses_the_change_and_all_stays(relay, small_batches):
    await stocked(relay, 200)
    await save(relay, "r99", copies=0, state="0", desk="007")
    before = await listed(relay)
    for file, words in [
        (orders(copies={"type": "decimal", "unique": True}), "r99 does not fit the change. Another record"),
        (orders(copies="boolean"), "does not fit the change. The field copies takes boolean"),
        (orders(copies="text", desk=None), "still has a value for desk"),
    ]:
        with refused("FAILED_PRECONDITION", words):
            await relay.apply(file)
    assert (await listed(relay), (await relay.apply(orders())).result) == (before, "unchanged")
    await save(relay, "r1", copies=5)
    await tidied(relay)


async def test_only_jobs_that_need_a_changing_collection_wait_and_they_meet_the_new_fields(
    relay, small_batches
):
    await stocked(relay, 200)
    await stocked(relay, 1, "others")
    await relay.apply(workflow({"make": on_orders("create", id="late", values={"copies": "12"})}, "write"))
    await relay.apply(workflow({"say": log()}, "hook", HOOK))
    pause = Pause(relay, "checking")
    change = asyncio.create_task(relay.apply(orders(copies="text")))
    await pause.reached.wait()

    writer = await relay.waiting(await relay.start("write"))
    assert (writer.reason, "change of the collection orders" in writer.message) == ("collection", True)
    saving = asyncio.create_task(save(relay, "r1", copies="many"))
    unhindered = await relay.run(
        in_turn(
            read=on_orders("get", id="r5"),
            other=record("update", collection="others", id="r0", values={"copies": 3}),
        )
    )
    assert (unhindered.status, unhindered.step["read"].outputs["values"]["copies"]) == ("succeeded", 5)
    hooked = await relay.finished((await relay.http.post("/hooks/hook", json={})).json()["run_id"])
    assert (hooked.status, saving.done()) == ("succeeded", False)

    pause.go_on.set()
    await asyncio.gather(change, saving)
    assert (await relay.finished(writer.id)).step["make"].outputs["values"]["copies"] == "12"
    assert (list(await listed(relay, copies=12)), list(await listed(relay, copies="many"))) == (
        ["r12", "late"],
        ["r1"],
    )


async def test_nobody_reads_a_collection_that_is_half_converted(sqlite_relay, small_batches):
    await stocked(sqlite_relay, 200)
    await sqlite_relay.apply(workflow({"get": on_orders("get", where={"copies": 199})}))
    pause = Pause(sqlite_relay, "converting")
    change = asyncio.create_task(sqlite_relay.apply(orders(copies="text")))
    await pause.reached.wait()
    listing = asyncio.create_task(listed(sqlite_relay))
    reader = await sqlite_relay.waiting(await sqlite_relay.start())
    pause.go_on.set()
    await change
    assert {type(each["copies"]) for each in (await listing).values()} == {str}
    assert (await sqlite_relay.finished(reader.id)).step["get"].outputs["values"]["copies"] == "199"


async def test_jobs_that_count_while_the_field_changes_lose_nothing(relay, small_batches):
    await stocked(relay, 200)
    await relay.apply(workflow({"count": together({"op": "increment", "id": "r0", "field": "copies"})}))

    async def change_back_and_forth():
        for kind in ("decimal", "integer"):
            await relay.apply(orders(copies=kind))

    changing, started = asyncio.create_task(change_back_and_forth()), 0
    while not changing.done() and started < 30:
        await relay.start()
        started += 1
    await changing
    await relay.idle()
    assert {job.status for job in await relay.jobs()} == {"succeeded"}
    assert (await listed(relay, copies=started))["r0"]["order"] == "o0"


async def test_changes_that_race_each_other_and_writers_leave_the_records_whole_and_unique(
    relay, small_batches
):
    await stocked(relay, 100)
    as_text, as_unique = orders(copies="text"), orders(copies={"type": "decimal", "unique": True})
    writes = [save(relay, f"r{number}", copies=1000 + number // 2) for number in range(6)]
    calls = [relay.apply(as_unique), *writes[:3], relay.apply(as_text), *writes[3:], relay.apply(as_unique)]
    for outcome in await asyncio.gather(*calls, return_exceptions=True):
        assert not isinstance(outcome, Exception) or "already has that copies" in outcome.details()
    (collection,) = (await relay.call("ListCollections")).collections
    (field,) = [each for each in collection.fields if each.name == "copies"]
    copies = {id: each["copies"] for id, each in (await listed(relay)).items()}
    assert (len(copies), set(map(type, copies.values()))) == (100, {int if field.unique else str})
    assert not field.unique or len(set(copies.values())) == 100
    for id in ("r0", "r3", "r5", "r99"):
        assert id in await listed(relay, copies=copies[id])
    await tidied(relay)


async def test_a_search_outside_its_commit_sits_out_a_lost_database(relay, monkeypatch):
    monkeypatch.setattr(search, "_REACH_IN_COMMIT", 1)
    await stocked(relay, 5)
    outages = []

    def once_away(function):
        def call(*given):
            if function not in outages:
                outages.append(function)
                raise Unavailable("Relay cannot use its database.")
            return function(*given)

        return call

    monkeypatch.setattr(running, "find_anywhere", once_away(find_anywhere))
    monkeypatch.setattr(running, "look_ahead", once_away(running.look_ahead))
    job = await relay.run(
        in_turn(get=on_orders("get", where={"copies": 3}), drop=on_orders("delete", where={"copies": 4}))
    )
    assert job.status == "succeeded", job.message
    assert [job.step[each].outputs["id"] for each in ("get", "drop")] == ["r3", "r4"]
    assert len(outages) == (1 if relay.database.shared else 2)


@pytest.mark.parametrize(("seconds_later", "is_kept"), [(10, False), (3600, True)])
async def test_a_deletion_that_removed_nothing_is_taken_up_soon_or_not_at_all(
    relay, small_batches, seconds_later, is_kept
):
    await stocked(relay, 100)
    parts = relay.node.services["executor"].parts
    async with parts.collections._turn:
        await relay.database.write(lambda tx: changes.begin_delete(tx, parts.keys, "orders"))
        clock.advance(seconds_later)
    await tidied(relay)
    counts = [each.record_count for each in (await relay.call("ListCollections")).collections]
    assert counts == ([100] if is_kept else [])


async def test_a_lost_key_is_named_and_its_collection_can_be_deleted_in_mid_change(
    sqlite_relay, small_batches, monkeypatch
):
    relay = sqlite_relay
    await stocked(relay, 100)
    await relay.credential("hook", "webhook_secret", secret="marmalade-42")

    async def is_encrypted():
        await save(relay, "r99", state="marmalade-42")
        return "marmalade" not in (await listed(relay))["r99"]["state"]

    await eventually(is_encrypted)
    keys, other_keys = relay.node.services["executor"].parts.keys, Keyring([new_key()])
    with monkeypatch.context() as patch:
        patch.setattr(keys, "open", other_keys.open)
        job = await relay.run({"get": on_orders("get", id="r99")})
    assert (job.reason, "Put that key back" in job.message) == ("configuration", True)

    pause = Pause(relay, "converting")
    change = asyncio.create_task(relay.apply(orders(copies="text")))
    await pause.reached.wait()
    monkeypatch.setattr(keys, "open", other_keys.open)
    pause.go_on.set()
    with refused("FAILED_PRECONDITION", "Put that key back"):
        await change
    await relay.call("DeleteCollection", name="orders")
    await relay.apply(orders())
    assert await listed(relay) == {}


def test_a_key_that_is_listed_twice_gives_one_digest():
    assert len(Keyring([new_key()] * 2).digests("a")) == 1


@contextmanager
def stalling(engine, stage):
    """Stalls a change for good, well into a stage. Gives a function that says whether it has got there."""
    with engine.connect() as tx, engine.connect() as other:
        if is_postgres(tx):
            last = "collections" if stage == "checking" else "records WHERE id = 'r99'"
            tx.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            other.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            tx.exec_driver_sql(f"SELECT FROM {last} FOR UPDATE")
            yield lambda: other.exec_driver_sql("SELECT FROM pg_locks WHERE NOT granted").rowcount
            return
        tx.exec_driver_sql(
            "CREATE TRIGGER stall BEFORE UPDATE ON node_values "
            f"""WHEN instr(old.value, '"stage":"{stage}"') AND instr(old.value, '"after":"r') """
            "BEGIN SELECT count(*) FROM records, records, records, records, records; END"
        )
        yield lambda: (change := changes.change_of(tx, "orders")) and change.stage == stage and change.after
        tx.exec_driver_sql("DROP TRIGGER stall")


@pytest.mark.parametrize("stage", ["checking", "converting"])
async def test_a_change_is_completed_after_kill_9(relay, stage, tmp_path):
    await stocked(relay, 600)
    await relay.apply(workflow({"get": on_orders("update", where={"copies": 99}, values={"state": "x"})}))
    engine = relay.database.engine
    await relay.__aexit__()
    async with NodeProcess(tmp_path, relay.config.database_url, RELAY_DATA=str(relay.data)) as node:
        with stalling(engine, stage) as has_stalled:
            source = json.dumps(orders(copies={"type": "text", "unique": True}))
            asking = asyncio.create_task(node.client.call("Apply", source=source))
            await eventually(has_stalled)
            await node.kill()
        await asyncio.gather(asking, return_exceptions=True)
    engine.dispose()

    await relay.__aenter__()
    clock.advance(10)
    job = await relay.finished(await relay.start())
    assert job.step["get"].outputs["values"]["copies"] == "99"
    stored = await relay.database.read(lambda tx: tx.scalars(text("SELECT data FROM records")).all())
    assert sorted(json.loads(each)["copies"] for each in stored) == sorted(map(str, range(600)))
    await tidied(relay)


async def test_a_rehearsal_that_changed_many_records_leaves_none(sqlite_relay, small_batches):
    await stocked(sqlite_relay, 5)
    job = await sqlite_relay.rehearse(
        workflow({"make": together(*[{"op": "create", "values": {"copies": 1}}] * 100)})
    )
    assert (job.status, len(await listed(sqlite_relay))) == ("succeeded", 5)
    await tidied(sqlite_relay)


async def test_a_resumed_rehearsal_meets_none_of_its_dropped_changes(sqlite_relay, small_batches):
    relay = sqlite_relay
    await stocked(relay, 5)
    many = together(*[{"op": "create", "values": {"copies": 9}}] * 100)
    rehearsed = {"make": many | {"next": {"committed": "get"}}, "get": on_orders("get", id="late")}
    rehearsed["get"]["next"], rehearsed["all"] = "all", on_orders("find")
    async with relay.node.services["executor"].parts.collections._turn:
        job = await relay.rehearse(workflow(rehearsed))
        await save(relay, "late")
        assert not (await relay.call("ResumeJobs", ids=[job.id])).refused
        assert (await relay.waiting(job.id)).reason == "collection"
    assert (await relay.finished(job.id)).step["all"].outputs["count"] == 6


async def test_a_rehearsal_that_the_last_release_began_goes_on_with_its_whole_copy(sqlite_relay):
    await stocked(sqlite_relay, 5)
    keys = sqlite_relay.node.services["executor"].parts.keys

    def go_on(tx):
        tx.execute(text("INSERT INTO collections SELECT '~job/orders', fields FROM collections"))
        fill(tx, 2, "~job/orders")
        return [each.id for each in as_rehearsed(tx, keys, "orders", "job", True, find_anywhere).find({}, 9)]

    assert await sqlite_relay.database.write(go_on) == ["r0", "r1"]


async def test_a_secret_in_a_record_is_found_and_unique_but_no_digest_confirms_it(relay, small_batches):
    await stocked(relay, 30)
    await save(relay, "r1", state="marmalade-42")
    await relay.credential("hook", "webhook_secret", secret="marmalade-42")

    async def is_hidden():
        return "marmalade" not in (await listed(relay))["r1"]["state"]

    await eventually(is_hidden)
    await save(relay, "r2", order="marmalade-42", state="marmalade-42")
    await relay.call("RotateKey")
    assert list(await listed(relay, state="marmalade-42")) == ["r1", "r2"]
    with refused("ALREADY_EXISTS", "already has that order"):
        await save(relay, "r3", order="marmalade-42")
    await relay.apply(orders(copies="text"))
    assert list(await listed(relay, state="marmalade-42")) == ["r1", "r2"]
    stored = await relay.database.read(
        lambda tx: str([tx.execute(text(f"SELECT * FROM {t}")).all() for t in ("records", "record_values")])
    )
    assert plain_digest("o1") in stored
    assert "marmalade" not in stored
    assert plain_digest("marmalade-42") not in stored


async def test_large_records_are_listed_in_shorter_pages_and_a_search_stops_at_the_limit_on_outputs(
    sqlite_relay, monkeypatch
):
    await stocked(sqlite_relay, 40)
    for number in range(10):
        await save(sqlite_relay, f"r{number}", desk="x" * (1 << 20))
    sizes, token = [], ""
    while token or not sizes:
        page = await sqlite_relay.call("ListRecords", collection="orders", page_token=token)
        sizes, token = [*sizes, len(page.records)], page.next_page_token
    assert sizes == [2, 2, 2, 2, 32]

    monkeypatch.setattr(steps, "MOST_OUTPUT_BYTES", 3 << 20)
    assert (await sqlite_relay.run({"find": on_orders("find", limit=2)})).status == "succeeded"
    opened, values_of = [], Collection.values_of
    monkeypatch.setattr(Collection, "values_of", lambda *given: opened.append(1) or values_of(*given))
    job = await sqlite_relay.run({"find": on_orders("find")})
    assert (job.reason, "over the limit of 3 MiB" in job.message, len(opened)) == ("invalid_request", True, 3)
