import asyncio
import json
from urllib.parse import urlsplit

from relay.api.v1 import access_pb2
from tests.harness.client import workflow
from tests.harness.waiting import eventually
from tests.limits.bench import Refused, fresh, refusals, step
from tests.limits.table import KIB, MIB, limit

JSON = {"Content-Type": "application/json"}
SESSION = "/relay.api.v1.AccessService/GetSession"
NESTING = "Nesting of JSON and YAML"
DIGITS = "A whole number in JSON or YAML"


def text_of(size):
    """JSON of exactly that size, whose `x` is eight characters shorter."""
    return f'{{"x":"{"a" * (size - 8)}"}}'


def nested(depth):
    return "[" * depth + "7" + "]" * depth


async def in_pieces(text):
    for start in range(0, len(text), MIB):
        yield text[start : start + MIB].encode()


@limit("A webhook's body", "1 MiB", MIB, 64 * MIB)
async def webhook_body(bench, size):
    assert await bench.deliver(text_of(size), "trigger.payload.x | length", 413) == size - 8


@limit("A webhook's body", "1 MiB", MIB, 64 * MIB)
async def webhook_body_of_no_stated_length(bench, size):
    assert await bench.deliver(in_pieces(text_of(size)), "trigger.payload.x | length", 413) == size - 8


@limit("An Iconik click's body", "1 MiB", MIB, 64 * MIB)
async def click_body(bench, size):
    flow = bench.flow(None, "trigger.iconik.payload.asset_ids", trigger={"type": "trigger.iconik_job"})
    key, secret = fresh("click"), "a-secret-for-clicks-0123456789"
    job = {"job_type": key, "name": key, "contexts": ["ASSET"], "enabled": True}
    await bench.call("SaveIconikJob", job=job | {"workflow": await bench.apply(flow)}, secret=secret)
    body = json.dumps({"context": "ASSET", "asset_ids": ["a1"]}).ljust(size)
    await bench.client.http.post(f"/iconik/{key}", content=body, headers={"X-Relay-Secret": secret})
    (job,) = await eventually(lambda: bench.client.jobs(workflow=flow["id"]))
    assert await bench.result(job.id) == ["a1"]


@limit("The payload of a job that you start or test", "1 MiB", MIB, 16 * MIB)
async def payload(bench, size):
    flow = await bench.apply(bench.flow(None, "trigger.payload.x | length"))
    started = await bench.call("StartJob", workflow=flow, payload_json=text_of(size))
    assert await bench.result(started.job_id) == size - 8


@limit("A request to the JSON API", "32 MiB", 32 * MIB, 128 * MIB)
async def json_request(bench, size):
    flow = await bench.apply(bench.flow(None, "7"))
    body = in_pieces(json.dumps({"workflow": flow}).ljust(size))
    headers = JSON | {"Authorization": f"Bearer {bench.client.token}"}
    started = await bench.post("/api/relay.api.v1.JobService/StartJob", body, 429, **headers)
    assert await bench.result(started["jobId"]) == 7


@limit("A request to the JSON API before signing in", "16 KiB", 16 * KIB, 32 * MIB)
async def json_request_of_a_stranger(bench, size):
    person = {"name": fresh("person"), "password": "long enough"}
    await bench.call("SaveUser", role="ROLE_ADMIN", **person)
    body = json.dumps(person).ljust(size)
    answer = await bench.post("/api/relay.api.v1.AccessService/SignIn", body, 429, **JSON)
    bench.client.http.cookies.clear()
    assert answer["user"]["name"] == person["name"]


@limit(
    "A gRPC request",
    "256 MiB",
    255 * MIB,
    300 * MIB,
    says=str(256 * MIB),
    mebibytes=(2000, 1000),
)
async def grpc_request(bench, size):
    # A field that this method does not know is passed over.
    padding = access_pb2.SignInRequest(password="a" * size).SerializeToString()
    call = bench.client.channel.unary_unary(SESSION, bytes, access_pb2.GetSessionResponse.FromString)
    with refusals():
        assert (await call(padding)).user.role == access_pb2.GetSessionResponse(
            user={"role": "ROLE_ADMIN"}
        ).user.role


@limit("The time for a request's body to arrive", "120 seconds", 116, 600, slow=("under", "over"))
async def slow_body(bench, seconds):
    address, url = await bench.webhook(), urlsplit(bench.client.url)
    reader, writer = await asyncio.open_connection(url.hostname, url.port)
    bench.callback(writer.close)
    # Silence has a shorter limit. No byte is due near 120 seconds, where it could reset the connection.
    moments = range(5, seconds, 10)
    headers = f"Host: a\r\nConnection: close\r\nContent-Length: {len(moments) + 1}"
    writer.write(f"POST {address} HTTP/1.1\r\n{headers}\r\n\r\n7".encode())
    for second in moments:
        bench.callback(asyncio.get_running_loop().call_later(second, writer.write, b" ").cancel)
    head, _, body = (await reader.read()).partition(b"\r\n\r\n")
    if b" 408 " in head:
        raise Refused(json.loads(body)["error"])
    assert await bench.result(json.loads(body)["run_id"])


@limit(NESTING, "100", 100, 500_000)
async def nested_body(bench, depth):
    assert await bench.deliver(nested(depth), "trigger.payload | tojson", 400) == nested(depth)


@limit(NESTING, "100", 100, 5_000_000)
async def nested_json_file(bench, depth):
    assert await bench.read("a.json", nested(depth), "DATA | tojson") == nested(depth)


@limit(NESTING, "100", 100, 1_000_000)
async def nested_yaml_file(bench, depth):
    assert await bench.read("a.yaml", "- " * depth + "7", "DATA | tojson") == nested(depth)


@limit(NESTING, "100", 100, 100_000)
async def nested_text_in_an_expression(bench, depth):
    assert await bench.value("trigger.payload.x | fromjson | tojson", {"x": nested(depth)}) == nested(depth)


@limit(NESTING, "100", 100, 500_000)
async def nested_workflow(bench, depth):
    # The file's own structure takes five levels.
    flow = json.dumps(bench.flow(step("vars.set", values={"x": "HERE"}), "vars.x | tojson"))
    assert await bench.start(await bench.apply(flow.replace('"HERE"', nested(depth - 5)))) == nested(
        depth - 5
    )


@limit(DIGITS, "20,000", 20_000, 1_000_000)
async def number_in_a_body(bench, digits):
    assert (
        await bench.deliver(f'{{"x": {"7" * digits}}}', "trigger.payload.x | string | length", 400) == digits
    )


@limit(DIGITS, "20,000", 20_000, 200_000)
async def number_in_yaml(bench, digits):
    assert await bench.read("a.yaml", f"x: {'7' * digits}", "DATA.x | string | length") == digits


@limit("Jobs to cancel or resume in one call", "1,000", 1000, 200_000)
async def jobs_at_once(bench, number):
    flow = await bench.apply(workflow({"it": step("flow.wait", **{"for": "1d"})}, fresh("w")))
    job_id = await bench.client.start(flow)
    answer = await bench.call("CancelJobs", ids=[*(f"none{each}" for each in range(number - 1)), job_id])
    assert len(answer.refused) == number - 1
    assert (await bench.client.finished(job_id)).status == "cancelled"


async def fill_the_queue(bench, number, **settings):
    address = await bench.webhook()
    await bench.client.settings(paused=True, **settings)
    accepted, left = [], iter(range(number))

    async def send():
        for _ in left:
            accepted.append((await bench.post(address, "{}", 429))["run_id"])

    try:
        for ending in await asyncio.gather(*(send() for _ in range(16)), return_exceptions=True):
            if ending:
                assert len(accepted) == settings.get("queue_limit", 100_000), ending
                raise ending
        assert len(set(accepted)) == number
    finally:
        for start in range(0, len(accepted), 1000):
            await bench.call("CancelJobs", ids=accepted[start : start + 1000])
        await bench.client.settings(paused=False, queue_limit=100_000)


@limit("Queued jobs", "`queue_limit`", 50, 5000, says="queue_limit")
async def short_queue(bench, number):
    await fill_the_queue(bench, number, queue_limit=50)


@limit("Queued jobs", "100,000", None, 200_000, says="queue_limit", slow=("over",), seconds=(0, 1800))
async def whole_queue(bench, number):
    """The refusal is checked to come after exactly 100,000 have been accepted."""
    await fill_the_queue(bench, number)
