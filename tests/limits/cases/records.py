from tests.limits.bench import fresh, step
from tests.limits.table import MIB, limit

_FILLED = {}


async def collection(bench, fields=None):
    return await bench.apply({"format": 1, "collection": fresh("c"), "fields": fields or {"n": "integer"}})


def creating(name, number):
    operations = [{"op": "create", "collection": name, "values": {"n": n}} for n in range(number)]
    return step("record.transaction", operations=operations)


async def transact(bench, action, times=1):
    flow = bench.flow(action, "true")
    flow["steps"]["it"]["next"] = {"committed": "end"}
    await bench.apply(flow)
    for _ in range(times):
        await bench.start(flow["id"])


async def filled(bench, thousands):
    """A collection of that many thousand records, in which each `n` from 0 to 999 occurs equally often."""
    if (key := (bench.node, thousands)) not in _FILLED:
        name = await collection(bench)
        await transact(bench, creating(name, 1000), thousands)
        _FILLED[key] = name
    return _FILLED[key]


@limit("Fields of a collection", "200", 200, 50_000)
async def fields(bench, number):
    name = await collection(bench, {f"f{n}": "integer" for n in range(number)})
    action = step("record.create", collection=name, values={f"f{n}": n for n in range(number)})
    assert await bench.run(action, "steps.it.values | values | sum") == sum(range(number))


@limit("A field's name", "100", 100, MIB)
async def field_name(bench, length):
    name = await collection(bench, {(field := "f" * length): "integer"})
    action = step("record.create", collection=name, values={field: 7})
    assert await bench.run(action, "steps.it.values") == {field: 7}


@limit("A record's id", "200", 200, 200_000)
async def record_id(bench, length):
    action = step("record.create", collection=await collection(bench), id="${trigger.payload.x}")
    assert await bench.run(action, "steps.it.id", {"x": "a" * length}) == "a" * length


@limit("Operations in a `record.transaction`", "1,000", 1000, 20_000)
async def operations(bench, number):
    name = await collection(bench)
    await transact(bench, creating(name, number))
    assert await bench.run(step("record.find", collection=name), "steps.it.count") == number


@limit("Records from `record.find`", "10,000", 10, 11, seconds=(120, 120))
async def found_records(bench, thousands):
    name = await filled(bench, thousands)
    assert await bench.run(step("record.find", collection=name), "steps.it.count") == thousands * 1000


@limit("Records from `record.find`", "100,000", (100, 100_000), None, slow=("under",), seconds=(1800, 0))
@limit("Records from `record.find`", "100,000", (11, 100_000), (11, 10**9), seconds=(120, 120))
async def found_records_with_a_limit(bench, sizes):
    thousands, most = sizes
    action = step("record.find", collection=await filled(bench, thousands), limit=most)
    assert await bench.run(action, "steps.it.count") == thousands * 1000


@limit("`page_size` in the API", "1,000", 1000, 2**31 - 1, keeps=1000, seconds=(120, 120))
async def page_size(bench, size):
    page = await bench.call("ListRecords", collection=await filled(bench, 11), page_size=size)
    assert page.next_page_token
    return len(page.records)
