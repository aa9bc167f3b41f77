import json

from tests.limits.bench import fresh, step
from tests.limits.table import KIB, MIB, limit


def name_of(length):
    return fresh("n").ljust(length, "x")


@limit("The id of a workflow, collection or credential", "100", 100, MIB)
async def workflow_id(bench, length):
    assert await bench.run(None, "job.workflow", id=(name := name_of(length))) == name


@limit("The id of a workflow, collection or credential", "100", 100, MIB)
async def collection_id(bench, length):
    await bench.apply({"format": 1, "collection": (name := name_of(length)), "fields": {"a": "text"}})
    assert (
        await bench.run(step("record.create", collection=name, values={"a": "b"}), "steps.it.values.a") == "b"
    )


@limit("The id of a workflow, collection or credential", "100", 100, MIB)
async def credential_id(bench, length):
    await bench.call(
        "SetCredential",
        id=(name := name_of(length)),
        kind="secret",
        values_json='{"secret": "s3cr3t-s3cr3t"}',
    )
    assert name in [each.id for each in (await bench.call("ListCredentials")).credentials]


@limit("A credential's values", "256 KiB", 256 * KIB, 16 * MIB)
async def credential_values(bench, size):
    name, values = fresh("c"), json.dumps({"secret": "s3cr3t-s3cr3t"}).ljust(size)
    await bench.call("SetCredential", id=name, kind="secret", values_json=values)
    count = step("shell.run", script='printf %s "$S" | wc -c', secrets={"S": name})
    assert await bench.run(count, "steps.it.json") == 13


@limit("A webhook's `path`", "200", 200, MIB)
async def webhook_path(bench, length):
    trigger = step("trigger.webhook", auth="none", path=(path := name_of(length)))
    await bench.apply(bench.flow(None, "7", trigger=trigger))
    assert await bench.result((await bench.post(f"/hooks/{path}", "{}", None))["run_id"]) == 7


async def signs_in(bench, name, password):
    await bench.call("SaveUser", name=name, role="ROLE_ADMIN", password=password)
    body = json.dumps({"name": name, "password": password})
    answer = await bench.post(
        "/api/relay.api.v1.AccessService/SignIn", body, None, **{"Content-Type": "application/json"}
    )
    bench.client.http.cookies.clear()
    assert answer["user"]["name"] == name


@limit("The name of a person or token", "100", 100, MIB)
async def name_of_a_person(bench, length):
    await signs_in(bench, name_of(length), "long enough")


@limit("The name of a person or token", "100", 100, MIB)
async def name_of_a_token(bench, length):
    assert (
        await bench.call("CreateToken", name=(name := name_of(length)), role="ROLE_VIEWER")
    ).token.name == name


@limit("A password", "8", 8, 1)
@limit("A password", "1,024", 1024, 4 * MIB)
async def password(bench, length):
    await signs_in(bench, fresh("person"), "🎬" * length)


async def saved_iconik_job(bench, **fields):
    job = {"job_type": fresh("key"), "name": "Export", "contexts": ["ASSET"]} | fields
    return (await bench.call("SaveIconikJob", job=job, secret="a-secret-for-clicks-0123456789")).job


@limit("An Iconik Job's key and name", "50", 50, MIB)
async def iconik_job_key(bench, length):
    assert (await saved_iconik_job(bench, job_type=(key := name_of(length)))).job_type == key


@limit("An Iconik Job's key and name", "200", 200, MIB)
async def iconik_job_name(bench, length):
    assert (await saved_iconik_job(bench, name=(name := name_of(length)))).name == name


async def setting_holds(bench, name, value):
    usual = getattr((await bench.call("GetSettings")).settings, name)
    await bench.call("UpdateSettings", settings={name: value}, fields=[name])
    assert getattr((await bench.call("GetSettings")).settings, name) == value
    await bench.client.settings(**{name: usual})


@limit("The setting `retention_days`", "36,500", 36_500, 1e300)
async def retention_days(bench, days):
    await setting_holds(bench, "retention_days", days)


@limit("The setting `poll_seconds`", "0.05", 0.05, 1e-9)
async def poll_seconds(bench, seconds):
    await setting_holds(bench, "poll_seconds", seconds)
