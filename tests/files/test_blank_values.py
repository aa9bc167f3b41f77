"""A move or delete whose source has lost a part to a blank value must touch nothing."""

import pytest

from tests.files.bench import action, contents, put
from tests.harness import eventually, workflow

NAME = "trigger.payload.name"
SUBFOLDER = "${trigger.folder.path}"


@pytest.fixture
def top(tmp_path):
    for name in ("cache/theirs.mov", "show/cache/ours.mov"):
        put(tmp_path / "in" / name)
    return tmp_path / "in"


def chain(*steps):
    last = len(steps) - 1
    return {f"s{n}": step | ({"next": f"s{n + 1}"} if n < last else {}) for n, step in enumerate(steps)}


def each(items, *steps):
    inside = {
        f"in{n}": step | ({"next": f"in{n + 1}"} if n + 1 < len(steps) else {})
        for n, step in enumerate(steps)
    }
    return action("flow.for_each", items=items) | {"first": "in0", "steps": inside}


def move(top, source=None):
    return action("file.move", to=f"{top.parent}/out/", **({"source": source} if source else {}))


def keep(**values):
    return action("vars.set", values=values)


def assert_refused(job, top):
    assert (job.status, job.reason) == ("failed", "invalid_request"), job.message
    assert "was not touched" in job.message
    assert sorted(contents(top.parent)) == ["in/cache/theirs.mov", "in/show/cache/ours.mov"]


async def refuses_only_a_blank(node, top, steps, blank=""):
    assert_refused(await node.run(chain(*steps), {"name": blank}), top)
    job = await node.finished(await node.start(payload={"name": "show"}))
    assert job.status == "succeeded", job.message
    assert list(contents(top)) == ["cache/theirs.mov"]


@pytest.mark.parametrize("blank", ["", "/", "//", ".", "./", " ", "\t/."])
@pytest.mark.parametrize("rest", ["", "/cache"])
async def test_a_blank_part_stops_a_delete_and_is_named(node, top, blank, rest):
    delete = action("file.delete", source=f"{top}/${{{NAME}}}{rest}", without_proof=True)
    job = await node.run({"it": delete}, {"name": blank})
    assert_refused(job, top)
    assert f"${{{NAME}}} is blank" in job.message


@pytest.mark.parametrize(
    "source",
    [
        "TOP/${NAME}/",
        "TOP/${NAME}${trigger.payload.suffix | default('')}",
        "TOP/${NAME}/${'cache'}",
        "TOP/${NAME ~ '/cache'}",
        "${'TOP/' ~ NAME}",
        "${'TOP' ~ '/' ~ (NAME or '') ~ '/cache'}",
        "${'TOP/' + NAME + '/cache'}",
        "${['TOP', NAME, 'cache'] | join('/')}",
        "${'TOP/%s/cache' | format(NAME)}",
        "${'TOP/%s' % NAME}",
        "${'TOP/#' | replace('#', NAME)}",
        "${[NAME] | map('regex_replace', '^', 'TOP/') | first}",
        "/${('TOP/' ~ NAME) | trim('/')}",
    ],
)
async def test_a_blank_is_seen_however_the_path_is_joined(node, top, source):
    source = source.replace("NAME", NAME).replace("TOP", str(top))
    # Through a variable, since a path that opens with a payload's value needs a storage.
    await refuses_only_a_blank(node, top, [keep(path=source), move(top, "${vars.path}")])


async def test_a_filter_that_leaves_nothing_is_a_blank(node, top):
    await refuses_only_a_blank(node, top, [move(top, f"{top}/${{{NAME} | replace('_old', '')}}")], "_old")


async def test_null_is_refused(node, top):
    job = await node.run({"it": move(top, f"{top}/${{{NAME}}}")}, {"name": None})
    assert (job.reason, len(contents(top))) == ("invalid_request", 2)


ROUTES = {
    "two variables": lambda top, path: [keep(a=path), keep(b="${vars.a}/cache"), move(top, "${vars.b}")],
    "a relative path": lambda top, path: [keep(a=f"${{{NAME}}}/cache"), move(top, f"{top}/${{vars.a}}")],
    "a loop's item": lambda top, path: [each([path], move(top))],
    "item.path": lambda top, path: [keep(a=[path]), each("${vars.a}", move(top, "${item.path}"))],
    "a loop's results": lambda top, path: [
        each([1], keep(a=path)),
        move(top, "${steps.s0.results.0.steps.in0.a}"),
    ],
    "a branch": lambda top, path: [
        {"type": "flow.parallel", "first": ["left"], "steps": {"left": keep(a=path)}},
        move(top, "${steps.left.a}"),
    ],
    "a listing": lambda top, path: [
        action("file.list", source=path, kind="folders"),
        each("${steps.s0.files}", move(top)),
    ],
    "a checksum": lambda top, path: [action("file.checksum", source=path), move(top, "${steps.s0.path}")],
}


@pytest.mark.parametrize("route", ROUTES)
async def test_a_blank_is_followed_from_step_to_step(node, top, route):
    await refuses_only_a_blank(node, top, ROUTES[route](top, f"{top}/${{{NAME}}}"))


async def test_a_blank_is_followed_into_and_out_of_a_block(node, top):
    given = {"type": "trigger.block", "with": {"inputs": {"folder": "text"}}}
    await node.apply(workflow({"it": move(top, "${trigger.folder}")}, "mover", given))
    call = action("flow.block", block="mover", inputs={"folder": f"{top}/${{{NAME}}}"})
    assert_refused(await node.run({"call": call}, {"name": ""}), top)

    end = action("flow.end", outputs={"path": f"{top}/${{trigger.folder}}"})
    await node.apply(workflow({"it": end}, "namer", given))
    call = action("flow.block", block="namer", inputs={"folder": f"${{{NAME}}}"})
    await refuses_only_a_blank(node, top, [call, move(top, "${steps.s0.path}")])


async def test_a_blank_is_followed_into_a_child_job(node, top):
    await node.apply(workflow({"it": move(top)}, "child", {"type": "trigger.start"}))
    start = action("workflow.start", workflow="child", wait=True)
    job = await node.run(chain(each([f"{top}/${{{NAME}}}"], start)), {"name": ""})
    assert "was not touched" in job.message
    assert len(contents(top)) == 2


async def test_a_blank_is_remembered_across_a_restart_and_a_resume(relay, top):
    ask = action("flow.approval", question="Go?") | {"next": {"approved": "it"}}
    steps = {
        "a": keep(path=f"{top}/${{{NAME}}}") | {"next": "ask"},
        "ask": ask,
        "it": move(top, "${vars.path}"),
    }
    await relay.apply(workflow(steps))
    id = await relay.start(payload={"name": ""})
    await relay.waiting(id)
    await relay.restart()
    await relay.call("DecideApproval", id=(await relay.attention())[0].id, approved=True)
    assert_refused(await relay.finished(id), top)
    await relay.call("ResumeJobs", ids=[id])
    assert_refused(await relay.finished(id), top)


async def test_a_rehearsal_shows_the_refusal(node, top):
    assert_refused(await node.rehearse(workflow({"it": move(top, f"{top}/${{{NAME}}}")}), {"name": ""}), top)


@pytest.mark.parametrize(
    "source",
    [
        "TOP/show/",
        "TOP/${NAME}show${NAME}",
        "${vars.root}/${vars.card}",
        "${vars.prefix}ow",
        "${vars.root ~ '/' ~ 'show'}",
        "TOP/${NAME + 'show'}",
        "TOP/${NAME ~ '/' if NAME else ''}show",
        "TOP/${[NAME, 'show'] | select | join('/')}",
    ],
)
async def test_a_path_with_all_its_parts_is_moved_and_a_destination_may_lack_one(node, top, source):
    values = keep(
        root=f"{top}/", card="show/", prefix=f"{top}/sh${{{NAME}}}", to=f"{top.parent}/out/${{{NAME}}}/"
    )
    source = source.replace("NAME", NAME).replace("TOP", str(top))
    steps = chain(values, action("file.move", source=source, to="${vars.to}"))
    job = await node.run(steps, {"name": ""})
    assert job.status == "succeeded", job.message
    assert sorted(contents(top.parent)) == ["in/cache/theirs.mov", "out/show/cache/ours.mov"]


@pytest.mark.parametrize(
    ("rest", "left"),
    [
        ("/${trigger.name}", ["a.xml", "cache/theirs.mov"]),
        ("/${trigger.basename}.xml", ["a.wav", "cache/theirs.mov"]),
        ("/cache", ["a.wav", "a.xml", "cache/theirs.mov"]),
        ("", ["a.wav", "a.xml", "cache/theirs.mov"]),
    ],
)
async def test_the_top_of_a_watch_folder_is_a_source_only_for_the_file_and_its_namesakes(
    sqlite_relay, tmp_path, rest, left
):
    top = tmp_path / "in"
    for name in ("a.wav", "a.xml", "cache/theirs.mov"):
        put(top / name)
    watch = action("trigger.watch_folder", path=top, patterns=["*.wav"], settle="50ms")
    await sqlite_relay.apply(
        workflow({"it": move(top, f"{top}/${{trigger.folder.path}}{rest}")}, trigger=watch)
    )
    (started,) = await eventually(sqlite_relay.jobs)
    job = await sqlite_relay.finished(started.id)
    assert sorted(contents(top)) == left
    assert ("blank at the top of the watched folder" in job.message) == (len(left) == 3)


async def run_at_the_top(node, top, *steps):
    watch = action("trigger.watch_folder", path=top, patterns=["*.done"], settle="50ms")
    put(top / "go.done")
    await node.apply(workflow(chain(*steps), trigger=watch))
    (started,) = await eventually(node.jobs)
    return await node.finished(started.id)


async def test_at_the_top_of_a_watch_folder_a_file_that_the_workflow_names_is_moved(sqlite_relay, tmp_path):
    top = put(tmp_path / "in/manifest.json", "{}").parent
    manifest, note = f"{top}/{SUBFOLDER}/manifest.json", f"{tmp_path}/work/{SUBFOLDER}/note_${{trigger.name}}"
    job = await run_at_the_top(
        sqlite_relay,
        top,
        action("data.read", source=manifest),
        action("file.write", to=note, text="read", carry=False),
        move(top, manifest),
        move(top, note),
    )
    assert job.status == "succeeded", job.message
    assert sorted(contents(tmp_path)) == ["in/go.done", "out/manifest.json", "out/note_go.done"]


@pytest.mark.parametrize("source", ["${item.path}", f"TOP/{SUBFOLDER}/${{item.name}}"])
async def test_at_the_top_of_a_watch_folder_a_listed_folder_stays_whatever_its_name(
    sqlite_relay, tmp_path, source
):
    top = tmp_path / "in"
    theirs = put(top / "A001.RDC/theirs.r3d")
    listing = action("file.list", source=f"{top}/{SUBFOLDER}/", kind="folders")
    sweep = each("${steps.s0.files}", move(top, source.replace("TOP", str(top))))
    job = await run_at_the_top(sqlite_relay, top, listing, sweep)
    assert "was not touched" in job.message and theirs.exists()


@pytest.mark.parametrize(("recursive", "left"), [(False, 1), (True, 3)])
async def test_at_the_top_of_a_watch_folder_only_the_files_beside_a_marker_are_swept(
    sqlite_relay, tmp_path, recursive, left
):
    top = tmp_path / "in"
    for name in ("a.wav", "show/theirs.mov"):
        put(top / name)
    listing = action("file.list", source=f"{top}/{SUBFOLDER}", recursive=recursive)
    await run_at_the_top(sqlite_relay, top, listing, each("${steps.s0.files}", move(top)))
    assert len(contents(top)) == left


async def test_a_blank_prefix_is_no_gap_once_a_name_follows_it(node, top):
    job = await node.run(
        chain(keep(start=f"{top}/${{{NAME}}}"), move(top, "${vars.start}show")), {"name": ""}
    )
    assert (job.status, list(contents(top))) == ("succeeded", ["cache/theirs.mov"])


async def test_a_payload_cannot_climb_out_of_a_folder_by_way_of_a_variable(node, top):
    steps = chain(keep(to=f"{top}/${{{NAME}}}"), action("file.write", to="${vars.to}", text="x"))
    job = await node.run(steps, {"name": "../outside.txt"})
    assert job.reason == "invalid_request"
    assert not (top.parent / "outside.txt").exists()
