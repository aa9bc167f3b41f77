import gzip
import json
import re
from urllib.parse import parse_qs, urlsplit

from starlette.responses import PlainTextResponse, RedirectResponse

from tests.harness.waiting import eventually
from tests.limits.bench import Refused, fresh, step
from tests.limits.table import KIB, MIB, limit
from tests.simulators.catdv import CatdvSimulator
from tests.simulators.iconik import IconikSimulator
from tests.simulators.server import LoopbackServer, Reply
from tests.simulators.smtp import SmtpServer


async def counting_down(scope, receive, send):
    """Redirects from /3 to /2, and so on, and answers anything else."""
    while (await receive()).get("more_body"):
        pass
    left = int(scope["path"][1:]) if scope["path"][1:].isdigit() else 0
    await (RedirectResponse(f"/{left - 1}") if left else PlainTextResponse("ok"))(scope, receive, send)


def serve(bench, reply=None):
    server = bench.enter_context(LoopbackServer(counting_down))
    if reply:
        server.fail("GET", "*", reply)
    return server


async def credential(bench, kind, **values):
    await bench.client.credential(name := fresh(kind), kind, **values)
    return name


def packed(size):
    return gzip.compress(b"a" * MIB) * (size // MIB) + gzip.compress(b"a" * (size % MIB))


@limit("An HTTP answer, once unpacked", "16 MiB", 16 * MIB - KIB, 10_000 * MIB)
async def packed_answer(bench, size):
    server = serve(bench, Reply(200, packed(size), {"Content-Encoding": "gzip"}))
    assert await bench.run(step("http.request", url=server.url), "steps.it.body | length") == size


@limit("An HTTP answer, once unpacked", "16 MiB", 16 * MIB - KIB, 100 * MIB)
async def json_answer(bench, size):
    server = serve(
        bench, Reply(200, json.dumps({"x": "a" * (size - 9)}), {"Content-Type": "application/json"})
    )
    assert await bench.run(step("http.request", url=server.url), "steps.it.json.x | length") == size - 9


@limit("`error.http.body`", "64 KiB", 64 * KIB, 15 * MIB, keeps=63 * KIB)
async def error_body(bench, size):
    server = serve(bench, Reply(404, packed(size), {"Content-Encoding": "gzip"}))
    flow = bench.flow(step("http.request", url=server.url), "error.http.body | length")
    flow["steps"]["it"]["next"] = {"not_found": "end"}
    return await bench.start(await bench.apply(flow))


@limit("Redirects", "10", 10, 10**9)
async def redirects(bench, number):
    assert await bench.run(step("http.request", url=f"{serve(bench).url}/{number}"), "steps.it.body") == "ok"


@limit("`retry_window`", "1h", 3600, 10**9)
@limit("`retry_window`", "1s", 1, 0)
async def retry_window(bench, seconds):
    action = step("http.request", url=serve(bench).url, retry_window=seconds)
    assert await bench.run(action, "steps.it.body") == "ok"


@limit("The attachments of a mail", "25 MiB", 25 * MIB, 2**40, mebibytes=(800, 300))
async def attachments(bench, size):
    server = bench.enter_context(SmtpServer())
    files = [bench.sparse(name, size // 2) for name in ("a.bin", "b.bin")]
    name = await credential(bench, "smtp", **server.credential)
    await bench.run(step("email.send", credential=name, to="qc@post.example", subject="A", attachments=files))
    assert [len(each.get_content()) for each in server.messages[0].iter_attachments()] == [size // 2] * 2


async def posted(bench, service, length):
    server = serve(bench)
    name = await credential(bench, "chat", url=f"{server.url}/simulated0webhook0path", service=service)
    cut = await bench.run(
        step("chat.post", credential=name, text=f"${{'q' * {length}}}"), "steps.it.truncated"
    )
    kept = max(len(run) for run in re.findall(b"q+", server.requests[0].body))
    assert cut == (kept < length)
    return kept


@limit("A chat message", "3,000", 3000, MIB, keeps=2900)
async def slack_text(bench, length):
    return await posted(bench, "slack", length)


@limit("A chat message", "10,000", 9998, MIB, keeps=9900)
async def teams_text(bench, length):
    return await posted(bench, "teams", length)


@limit("`expires` of `s3.presign`", "7d", 7, 30_000)
async def link_life(bench, days):
    keys = {"access_key_id": "testing", "secret_access_key": "simulated-secret-key"}
    name = await credential(bench, "aws", region="eu-west-1", endpoint=serve(bench).url, **keys)
    link = await bench.run(
        step("s3.presign", credential=name, bucket="b", key="k", expires=f"{days}d"), "steps.it.url"
    )
    assert parse_qs(urlsplit(link).query)["X-Amz-Expires"] == [str(days * 86400)]


async def with_catdv(bench):
    catdv = bench.enter_context(CatdvSimulator())
    return catdv, {"catdv": await credential(bench, "catdv", **catdv.credential())}


@limit("Clips from a CatDV search", "10,000", 10_000, 12_000, seconds=(60, 60))
async def found_clips(bench, number):
    catdv, connections = await with_catdv(bench)
    for _ in range(number):
        catdv.library.add_clip({"name": "Take", "bin": "Many"})
    action = step("catdv.find_clips", where=[{"field": "bin", "value": "Many"}])
    assert await bench.run(action, "steps.it.ids | unique | length", connections=connections) == number


@limit("`every` of `trigger.catdv_query`", "1s", "1s", "1ms")
async def search_interval(bench, every):
    catdv, connections = await with_catdv(bench)
    trigger = step("trigger.catdv_query", where=[{"field": "bin", "value": "New"}], every=every)
    flow = await bench.apply(bench.flow(None, "7", trigger=trigger, connections=connections))
    await eventually(lambda: catdv.requests)
    await bench.call("DeleteWorkflow", id=flow)


@limit("A CatDV marker's name", "200", 200, 100_000, keeps=190)
async def marker_name(bench, length):
    catdv, connections = await with_catdv(bench)
    clip_id = catdv.library.add_clip({"name": "Take"})["ID"]
    action = step("catdv.add_markers", clip_id=clip_id, markers=[{"at": 0, "name": "q" * length}])
    await bench.run(action, connections=connections)
    return catdv.library.clips[clip_id]["markers"][0]["name"].count("q")


@limit("`fps` of `catdv.create_clip`", "1,000", 1000, 1e300)
async def clip_rate(bench, fps):
    catdv, connections = await with_catdv(bench)
    catdv.library.add_catalog(1, "Rushes")
    action = step("catdv.create_clip", catalog=1, path="/media/a.mov", duration=1, fps=fps)
    assert await bench.run(action, "steps.it.clip_id", connections=connections) in catdv.library.clips


async def with_iconik(bench):
    iconik = bench.enter_context(IconikSimulator())
    values = iconik.credential | {"requests_per_second": 1e4}
    return iconik, {"iconik": await credential(bench, "iconik", **values)}


@limit("Assets from an Iconik listing", "10,000", 10_000, 12_000, slow=("under", "over"), seconds=(60, 60))
async def found_assets(bench, number):
    iconik, connections = await with_iconik(bench)
    for n in range(number):
        iconik.add_asset(f"Take {n}")
    result = "steps.it.asset_ids | unique | length"
    assert await bench.run(step("iconik.search", query="take"), result, connections=connections) == number


@limit("Assets from an Iconik listing", "10,000", 10_000, 10**9)
async def asset_limit(bench, most):
    iconik, connections = await with_iconik(bench)
    iconik.add_asset("Take")
    action = step("iconik.search", query="take", limit=most)
    assert await bench.run(action, "steps.it.count", connections=connections) == 1


@limit("An upload to Iconik's Azure or Backblaze storage", "5 GB", 300 * MIB, 10**12, mebibytes=(150, 300))
@limit(
    "An upload to Iconik's Azure or Backblaze storage",
    "5 GB",
    5 * 10**9,
    None,
    slow=("under",),
    seconds=(600, 0),
)
async def single_upload(bench, size):
    iconik, connections = await with_iconik(bench)
    storage = iconik.add_storage("Cloud", "AZURE")
    action = step("iconik.upload", source=bench.sparse("a.mov", size), storage_id=storage["id"])
    try:
        found = await bench.run(action, "[steps.it.size, steps.it.verified]", connections=connections)
    except Refused:
        assert not iconik.applied()
        raise
    assert found == [size, True]
