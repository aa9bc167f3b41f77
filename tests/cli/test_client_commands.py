"""The commands that are a node's gRPC clients, against one `relay up`."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from starlette.responses import JSONResponse

from tests.cli.nodes import soon
from tests.cli.steps import end, log, shell
from tests.simulators.catdv import CatdvSimulator
from tests.simulators.catdv.seed import PROMOS
from tests.simulators.iconik import IconikSimulator
from tests.simulators.server import Drop, LoopbackServer

SECRET = "a-secret-for-tests-only"


def entry_for(cli, job):
    return soon(lambda: [each for each in cli.json("attention") if each["job_id"] == job])[0]


def test_a_job_has_its_documented_json_and_decides_the_exit_status(cli):
    cli.apply({"say": log("${trigger.payload.name}", next="done"), "done": end(outputs={"n": 1})}, "greet")
    good = cli.json("start", "greet", "--payload", '{"name": "\\u001b[2JAda"}', "--wait")
    assert (good["workflow"], good["status"], good["outputs"]) == ("greet", "succeeded", {"n": 1})
    assert good["trigger"]["payload"] == {"name": "\x1b[2JAda"}
    assert r"info: \x1b[2JAda" in cli.ok("job", good["id"])

    ran = cli("start", "greet", "--wait", "--json")
    bad = json.loads(ran.out)
    assert (ran.status, bad["status"], bad["reason"]) == (1, "failed", "missing_value")
    assert bad["outputs"] == bad["steps"][-1]["outputs"] == {}
    assert "trigger.payload.name" in bad["message"]
    assert {"slug", "status", "outcome", "outputs", "error", "attempts"} <= set(bad["steps"][-1])
    assert bad["steps"][-1]["error"]["kind"] == "missing_value"
    assert cli.json("job", bad["id"]) == bad

    listed = cli.json("jobs", "--workflow", "greet")
    assert [job["id"] for job in listed] == [bad["id"], good["id"]]
    assert set(listed[0]) == set(bad) - {"steps", "item"}
    assert cli.json("jobs", "--workflow", "greet", "--limit", 1) == listed[:1]
    assert cli.json("jobs", "--workflow", "greet", "--status", "succeeded", "--since", "1h") == listed[1:]
    assert cli.ok("stats", "--workflow", "greet").split("\n")[1].split() == ["greet", *"00010010"]
    assert cli.json("rerun", good["id"], "--wait")["trigger"]["payload"] == good["trigger"]["payload"]


def test_a_job_of_more_steps_than_a_page_holds_shows_each_once(cli):
    loop = {"type": "flow.for_each", "with": {"items": "${trigger.payload}"}, "first": "say"}
    cli.apply({"each": loop | {"steps": {"say": log()}}}, "long")
    ran = cli("start", "long", "--payload", json.dumps([0] * 1100), "--wait", "--json")
    assert len(json.loads(ran.out)["steps"]) == 1102
    assert ran.err.count("]/say  (log") == 1100


def test_a_failed_job_is_resumed_and_a_step_or_a_job_is_cancelled(cli, tmp_path):
    steps = {
        "gate": shell(f"test -e {tmp_path}/open", next="slow"),
        "slow": shell("sleep 600", next="pause"),
        "pause": {"type": "flow.wait", "with": {"for": "1h"}},
    }
    cli.apply(steps, "gated", continue_after_cancelled_step=True)
    job = cli.ok("start", "gated")
    assert cli("job", job, "--wait").status == 1
    assert f"relay resume {job}" in cli.ok("job", job)
    (tmp_path / "open").touch()
    cli.ok("resume", job)
    soon(lambda: "running    slow" in cli.ok("job", job))
    cli.ok("cancel", job, "--step", "slow")
    soon(lambda: "waiting    pause" in cli.ok("job", job))
    assert cli("cancel", job, "nothing") == (1, f"Cancelled {job}.\n", "There is no job nothing.\n")
    assert json.loads(cli("job", job, "--wait", "--json").out)["status"] == "cancelled"


def test_an_approval_is_answered_by_its_entry_or_by_its_job(cli):
    ask = {"type": "flow.approval", "with": {"question": "Send?"}, "next": {"approved": "say"}}
    cli.apply({"ask": ask, "say": log("${steps.ask.comment}")}, "asking")
    first, second = cli.ok("start", "asking"), cli.ok("start", "asking")
    entry, _ = entry_for(cli, first), entry_for(cli, second)
    assert f"relay approve {entry['id']}" in cli.ok("attention")
    cli.ok("approve", entry["id"], "--comment", "Looks right")
    cli.ok("reject", second)
    assert "info: Looks right" in cli.ok("job", first, "--wait")
    assert "ask → rejected" in cli.ok("job", second, "--wait")
    assert cli("approve", second).status == 1


def test_an_unknown_outcome_is_sent_again_only_if_it_was_not_applied(cli):
    with LoopbackServer(JSONResponse({})) as server:
        post = {"type": "http.request", "with": {"method": "POST", "url": server.url, "json": {}}}
        cli.apply({"post": post}, "posting")
        for answer, sends_so_far in (("applied", 1), ("not-applied", 3)):
            server.fail("POST", "*", Drop(after=True))
            job = cli.ok("start", "posting")
            assert "outcome_unknown" in cli("job", job, "--wait").out
            assert entry_for(cli, job)["kind"] == "outcome_unknown"
            assert cli("resume", job).status == 1
            cli.ok("resolve", job, answer)
            cli.ok("job", job, "--wait")
            assert len(server.received("POST")) == sends_so_far


def test_a_lost_create_says_once_what_to_check_and_goes_on_with_the_value_given(cli):
    with CatdvSimulator() as catdv:
        cli.ok("credentials", "set", "library", "--kind", "catdv", stdin=json.dumps(catdv.credential()))
        catdv.fail("POST", "*/clips", Drop(after=True))
        create = {"type": "catdv.create_clip", "with": {"catalog": PROMOS, "path": "/media/a.mov"}}
        cli.apply({"create": create}, "creating", connections={"catdv": "library"})
        job = cli.ok("start", "creating")
        assert entry_for(cli, job)["needs"] == ["clip_id"]
        assert cli.ok("attention").count("Look in catalog") == 1
        assert "clip_id" in cli("resolve", job, "applied").err
        [(_, made, _)] = catdv.writes
        cli.ok("resolve", job, "applied", "--value", f"clip_id={made}")
        cli.ok("job", job, "--wait")
        assert cli.json("job", job)["steps"][-1]["outputs"]["clip_id"] == made
        soon(lambda: "library: 0 of 2 in use" in cli.ok("seats"))


def test_an_entry_that_asks_nothing_is_dismissed(cli):
    def entries():
        return [each for each in cli.json("attention") if each["workflow"] == "unheard"]

    cli.ok("credentials", "set", "gone", "--kind", "webhook_secret", stdin=json.dumps({"secret": SECRET}))
    cli.apply(
        {"say": log("hi")}, "unheard", trigger={"type": "trigger.webhook", "with": {"credential": "gone"}}
    )
    cli.ok("credentials", "delete", "gone")
    (entry,) = soon(entries)
    assert f"relay dismiss {entry['id']}" in cli.ok("attention")
    cli.ok("dismiss", entry["id"])
    assert (entries(), cli("dismiss", entry["id"]).status) == ([], 1)


def test_a_rehearsal_changes_nothing_and_takes_forced_results(cli, node, tmp_path):
    steps = {
        "mark": shell(f"touch {tmp_path}/marker", next="ask"),
        "ask": {"type": "flow.approval", "with": {"question": "Send?"}, "next": {"rejected": "fetch"}},
        "fetch": shell("true", next="fail"),
        "fail": log("${steps.fetch.stdout}", next={"success": "last"}),
        "last": log(next={"unavailable": "done"}),
        "done": end(outputs={"said": "${steps.fail.message}", "kind": "${error.kind}"}),
    }
    forced = ["--force", "ask=rejected", "--force", "last=unavailable", "--outputs", 'fetch={"stdout": "7"}']
    job = cli.json("run", cli.write(steps), "--data", node.data, "--rehearse", *forced)
    assert (job["mode"], job["outputs"]) == ("rehearsal", {"said": "7", "kind": "unavailable"})
    assert "touch" in job["steps"][1]["message"]
    assert not (tmp_path / "marker").exists()


def test_a_test_takes_the_next_real_event_and_replay_uses_it_again(cli, node):
    cli.ok("credentials", "set", "door", "--kind", "webhook_secret", stdin=json.dumps({"secret": SECRET}))
    hook = {"type": "trigger.webhook", "with": {"credential": "door"}}
    draft = cli.write({"say": log("first ${trigger.payload.n}")}, "hooked", trigger=hook)

    def accepted():
        headers = {"X-Relay-Secret": SECRET}
        return (
            httpx.post(f"{node.url}/hooks/hooked", json={"n": 7}, headers=headers, trust_env=False)
            .json()
            .get("run_id")
        )

    with ThreadPoolExecutor() as pool:
        calling = pool.submit(soon, accepted)
        status, out, err = cli("test", draft)
    job = calling.result()
    assert (status, "info: first 7" in out, "real work" in err) == (0, True, True)
    cli.apply({"say": log("second ${trigger.payload.n}")}, "hooked", trigger=hook)
    assert "info: second 7" in cli.ok("replay", job)
    assert [each["mode"] for each in cli.json("jobs", "--workflow", "hooked")] == ["test", "test"]

    url = soon(lambda: [each["url"] for each in cli.json("triggers", "--workflow", "hooked") if each["url"]])[
        0
    ]
    assert httpx.post(url, trust_env=False).status_code == 401
    soon(lambda: 401 in [each["status"] for each in cli.json("requests", "hooked")])
    assert SECRET not in cli.ok("credentials", "list", "--json") + cli.ok("export", "hooked")
    assert "verified" in cli.ok("credentials", "verify", "door")
    cli.ok("credentials", "delete", "door")
    assert "There is no credential 'door'" in cli.ok("workflows")


def test_versions_are_kept_compared_and_restored_and_a_broken_file_changes_nothing(cli):
    file = Path("kept.yaml")
    text = "# Mine\nformat: 1\nid: kept\nenabled: true\nsteps:\n  go: {type: trigger.manual, next: say}\n"
    text += "  say: {type: log, with: {message: one}}\n"
    results = []
    for source in (text, text, text.replace("one", "two"), text.replace("log", "lgo")):
        file.write_text(source)
        ran = cli("apply", file, "--json")
        results.append((ran.status, json.loads(ran.out)[0]["result"]))
    assert results == [(0, "created"), (0, "unchanged"), (0, "updated"), (2, "refused")]
    assert "+  say: {type: log, with: {message: two}}" in cli.ok("diff", "kept")
    cli.ok("revert", "kept", 1)
    assert [each["version"] for each in cli.json("versions", "kept")] == [3, 2, 1]
    assert cli("export", "kept").out == text

    draft = cli.json("import", file)
    assert (draft["repair_draft"], draft["id"] != "kept") == (True, True)
    assert "lgo" in cli("enable", draft["id"]).err
    assert cli.json("duplicate", "kept", "twin")["enabled"] is False
    assert cli("start", "twin").status == 1
    cli.ok("enable", "twin")
    assert "info: one" in cli.ok("start", "twin", "--wait")
    cli.ok("disable", "twin")
    assert cli.json("export", "twin")["enabled"] is False
    cli.ok("delete", "twin")
    assert cli("export", "twin") == (1, "", "There is no workflow twin.\n")
    assert "id: archive" in cli.ok("examples", "archive")


def test_apply_takes_each_file_after_those_that_it_names(cli):
    cli.write({"call": {"type": "flow.block", "with": {"block": "z-block"}}}, "a-caller")
    cli.write({"done": end()}, "z-block", trigger={"type": "trigger.block"})
    assert cli("check", "a-caller.json", "--node").status == 2
    assert [each["id"] for each in cli.json("apply", ".")] == ["z-block", "a-caller"]
    cli.ok("check", "a-caller.json", "--node")


def test_records_are_converted_listed_changed_and_deleted(cli):
    fields = {"code": {"type": "text", "unique": True}, "copies": "integer"}
    Path("stock.json").write_text(json.dumps({"format": 1, "collection": "stock", "fields": fields}))
    cli.ok("apply", "stock.json")
    id = cli.ok("records", "set", "stock", "code=007", "copies=1")
    cli.ok("records", "set", "stock", "code=008")
    cli.ok("records", "set", "stock", "--id", id, "copies=2")
    assert [cli("records", "set", "stock", bad).status for bad in ("code=007", "copies=x", "size=1")] == [
        1,
        2,
        2,
    ]
    found = cli.json("records", "list", "stock", "--where", "copies=2")
    assert found == [{"id": id, "values": {"code": "007", "copies": 2}}]
    cli.ok("records", "delete", "stock", id)
    assert {each["name"]: each["record_count"] for each in cli.json("collections")}["stock"] == 1
    cli.ok("collections", "delete", "stock")
    assert cli("records", "list", "stock").status == 1


def test_a_watched_file_can_be_followed_from_settling_to_its_custody_record(cli, tmp_path):
    for name in ("in", "slow"):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}-clip.mov").write_text("frames")
    copy = {"copy": {"type": "file.copy", "with": {"to": f"{tmp_path}/out/"}}}
    for name, settle in (("in", "100ms"), ("slow", "1h")):
        watcher = {"type": "trigger.watch_folder", "with": {"path": str(tmp_path / name), "settle": settle}}
        cli.apply(copy, f"watch-{name}", trigger=watcher, enabled=False)
        assert "1 " in cli.ok("enable", f"watch-{name}")
    (job,) = soon(lambda: cli.json("jobs", "--file", "in-clip", "--status", "succeeded"))
    assert job["id"] in cli.ok("why", "in/in-clip.mov")
    assert [each["destination"] for each in cli.json("custody", "in-clip")] == [f"{tmp_path}/out/in-clip.mov"]
    soon(lambda: "slow-clip.mov" in cli.ok("held", "watch-slow"))
    assert cli.json("why", "slow-clip.mov")[0]["reason"] == "settling"
    for name in ("in", "slow"):
        cli.ok("disable", f"watch-{name}")


def test_settings_and_storages_change_only_what_is_named(cli, tmp_path):
    before = cli.json("settings")
    cli.ok("settings", "set", "job_cap=32", "pools.transcode=2")
    assert cli.json("settings") == before | {"job_cap": 32, "pools": {"transcode": 2}}
    assert "Did you mean job_cap?" in cli("settings", "set", "jobcap=1").err
    cli.ok("storages", "set", "nas", "--path", ".", "--alias", "mac=/Volumes/NAS")
    cli.ok("storages", "set", "nas", "--marker", "mounted")
    (nas,) = soon(lambda: cli.json("storages"))
    assert (nas["path"], nas["aliases"], nas["present"]) == (str(tmp_path), {"mac": "/Volumes/NAS"}, False)
    cli.ok("storages", "delete", "nas")
    cli.ok("settings", "set", f"job_cap={before['job_cap']}", "pools.transcode=")
    assert cli.json("settings") == before


def test_an_iconik_job_keeps_what_a_change_leaves_out(cli):
    cli.apply({"say": log()}, "clicked", trigger={"type": "trigger.iconik_job"})
    cli.ok("iconik-jobs", "set", "export", "--workflow", "clicked", "--context", "asset", stdin=SECRET)
    cli.ok("iconik-jobs", "set", "export", "--name", "Export", "--off")
    (job,) = cli.json("iconik-jobs")
    assert [job[key] for key in ("name", "workflow", "contexts", "enabled")] == [
        "Export",
        "clicked",
        ["ASSET"],
        False,
    ]
    with IconikSimulator() as iconik:
        cli.ok("credentials", "set", "tenant", "--kind", "iconik", stdin=json.dumps(iconik.credential))
        cli.ok("iconik-jobs", "set", "export", "--iconik-credential", "tenant")
        assert "Registered 1 custom action" in cli.ok("iconik-jobs", "register", "export")
    cli.ok("iconik-jobs", "delete", "export")
    assert cli.json("iconik-jobs") == []


def test_a_remote_client_can_do_what_its_token_allows_until_it_is_revoked(cli, node, monkeypatch):
    local = ("--data", node.data)
    token = cli.json("tokens", "create", "wallboard")
    monkeypatch.setenv("RELAY_ADDRESS", node.grpc)
    assert "RELAY_TOKEN" in cli("jobs").err
    monkeypatch.setenv("RELAY_TOKEN", token["secret"])
    cli.ok("jobs")
    assert cli("users", "set", "ada", "--role", "admin", stdin=SECRET).status == 1

    cli.ok("users", "set", "ada", "--role", "operator", *local, stdin=f"{SECRET}\r\n")
    signed_in = httpx.post(
        f"{node.url}/api/relay.api.v1.AccessService/SignIn",
        json={"name": "ada", "password": SECRET},
        trust_env=False,
    )
    assert signed_in.json()["user"]["role"] == "ROLE_OPERATOR"
    cli.ok("users", "delete", "ada", *local)
    cli.ok("tokens", "revoke", token["id"], *local)
    assert [each["action"] for each in cli.json("audit", "--limit", 2, *local)] == [
        "RevokeToken",
        "DeleteUser",
    ]
    soon(lambda: cli("jobs").status == 1)


def test_the_fields_of_catdv_and_iconik_are_listed_and_no_seat_is_kept(cli):
    with CatdvSimulator() as catdv, IconikSimulator() as iconik:
        iconik.add_view("Delivery", ["Client"])
        cli.ok("credentials", "set", "house", "--kind", "catdv", stdin=json.dumps(catdv.credential()))
        cli.ok("credentials", "set", "cloud", "--kind", "iconik", stdin=json.dumps(iconik.credential))
        assert "again" in cli.ok("credentials", "rotate-key")
        assert cli.ok("credentials", "fields", "house").startswith("IDENTIFIER")
        assert re.search(r"Delivery .* Client", cli.ok("credentials", "fields", "cloud"))
        soon(lambda: "house: 0 of 2 in use" in cli.ok("seats"))
        assert cli("seats", "release", "none").status == 1
        cli.ok("credentials", "set", "house", stdin='{"password": "not the password"}')
        refused = cli("credentials", "verify", "house")
        assert (refused.status, "house: failed" in refused.out) == (1, True)
