"""The five actions and the field picker, under each reading of the API that is not certain."""

import copy

import pytest

from tests.catdv.house import action, fault_of, in_turn, read, update
from tests.connectors.web import entries_of, log
from tests.harness import workflow
from tests.simulators.catdv import seed
from tests.simulators.catdv.seed import HARBOUR, KEYWORDS, MARKED, NON_ASCII, PROMOS, RUSHES, STATE
from tests.simulators.server import Call, Drop

READINGS = {
    "likeliest": {},
    "nulls and floats": {
        "explicit_nulls": True,
        "modify_date": True,
        "float_fmt": True,
        "full_put_reply": True,
    },
    "short pages": {"largest_take": 2, "newest_first": True, "create_takes_fields": False},
    "cookies": {
        "new_id_at_sign_in": True,
        "second_cookie_required": True,
        "balancer_cookie_required": True,
        "second_sign_in_costs_a_seat": True,
        "sign_out_body": "empty",
    },
    "no early cookie": {"key_sets_cookie": False},
}


def switch(catdv, **switches):
    for name, value in switches.items():
        setattr(catdv.switches, name, value)


async def every_action_works(house):
    new = "${steps.create.clip_id}"
    fields = {NON_ASCII: "Žluťoučký", KEYWORDS: ["sea", "dawn"]}
    job = await house.run(
        in_turn(
            create=action("create_clip", catalog="Rushes", path="/media/ž.mov", fields=fields, start="1h"),
            update=update(new),
            mark=action("add_markers", clip_id=new, markers=[{"name": "Black", "at": 2}]),
            get=read(new),
            find=action("find_clips", catalog=RUSHES),
        )
    )
    assert job.status == "succeeded", job.message
    got, found = job.step["get"].outputs, job.step["find"].outputs
    assert got["fields"] == fields | {STATE: "Approved"}
    assert (got["clip"]["name"], got["clip"]["media_fields"], got["clip"]["start"]) == ("ž.mov", {}, 3600)
    assert [(each["name"], each["at"]) for each in got["clip"]["markers"]] == [("Black", 2)]
    assert got["clip"]["modified_at"]
    assert sorted(found["ids"]) == [MARKED, seed.BRACKETS, got["clip"]["id"]]
    assert got in found["clips"]
    assert (house.count("POST session"), house.count("POST clips"), house.count("GET fields")) == (1, 1, 0)


@pytest.mark.parametrize("reading", READINGS)
async def test_every_action_works_under_each_reading(house, reading):
    switch(house.catdv, **READINGS[reading])
    await every_action_works(house)


@pytest.mark.parametrize("path", ["/catdv/api/7", "/catdv/api/8/", "/catdv/api/9", "/catdv/"])
async def test_every_action_works_with_each_form_of_the_address(house, path):
    await house.connect(url=house.catdv.url + path)
    await every_action_works(house)


async def test_get_clip_publishes_each_field_for_later_steps(house):
    message = (
        f"${{steps.get.clip.name}}|${{steps.get.fields['{NON_ASCII}']}}|${{steps.get.fields['{KEYWORDS}'].1}}"
    )
    job = await house.run(in_turn(get=read(str(HARBOUR)), tell=log(message), bare=read(seed.NO_MEDIA)))
    assert job.step["tell"].outputs == {"message": "Harbour dawn|Přístav za úsvitu|boat"}
    clip, bare = job.step["get"].outputs["clip"], job.step["bare"].outputs["clip"]
    assert (clip["path"], clip["duration"], clip["catalog_name"]) == (
        "/Volumes/Media/harbour.mov",
        30,
        "Promos",
    )
    assert (bare.keys(), bare["path"], bare["notes"]) == (clip.keys(), None, "")


async def test_update_clip_writes_only_what_was_picked(house):
    before = copy.deepcopy(house.catdv.library.clips[HARBOUR])
    fields = {"acme.cleared": True, KEYWORDS: [], "U7": 12}
    await house.do(action("update_clip", clip_id=HARBOUR, fields=fields, status="Done"))
    [request] = house.catdv.received("PUT")
    assert request.json() == {"status": "Done", "fields": {"acme.cleared": "true", KEYWORDS: "", "U7": "12"}}
    after = house.catdv.library.clips[HARBOUR]
    assert {key for key in after if after[key] != before[key]} == {"status", "fields", "modifiedDate"}
    assert (after["fields"][STATE], KEYWORDS in after["fields"]) == ("Ready", False)


async def test_a_deleted_field_is_for_catdv_to_judge(house):
    house.catdv.library.remove_field(STATE)
    for reading, status in {"stored": "succeeded", "dropped": "succeeded", "refused": "failed"}.items():
        switch(house.catdv, unknown_identifier=reading)
        assert (step := await house.do(update())).status == status
    assert fault_of(step) == ("configuration", "configuration", "")
    assert (house.count(f"PUT clips/{HARBOUR}"), house.count("GET fields")) == (3, 0)


async def test_settings_that_cannot_be_used_fail_as_configuration_and_take_no_seat(house):
    step = action("update_clip", clip_id="${trigger.payload.id}", fields="${trigger.payload.fields}")
    step["next"] = {"error": "tell"}
    await house.apply({"update": step, "tell": log("${error.catdv.kind}/${error.catdv.outcome}")})
    bad_ids = [{"id": each} for each in (0, -1, 1.5, True, "12a", "", "../session", 2**63)]
    bad_fields = [{"fields": each} for each in ({}, "{broken", {STATE: {"a": 1}}, {STATE: None})]
    for bad in bad_ids + bad_fields:
        job_id = await house.relay.start(payload={"id": HARBOUR, "fields": {STATE: "a"}} | bad)
        assert (await house.relay.finished(job_id)).step["tell"].outputs == {"message": "configuration/"}, bad
    assert not house.catdv.requests


async def test_a_workflow_without_a_connection_cannot_be_enabled(node):
    with pytest.raises(AssertionError, match="connections"):
        await node.apply(workflow({"get": read()}))


async def test_a_catdv_step_that_is_reached_with_no_connection_fails_as_configuration(house):
    block = {"id": "lookup", "trigger": {"type": "trigger.block"}}
    await house.apply({"tell": log()}, **block)
    await house.relay.apply(workflow({"look": {"type": "flow.block", "with": {"block": "lookup"}}}))
    await house.apply({"get": read()}, **block)
    job = await house.relay.finished(await house.relay.start())
    assert (fault_of(job.step["get"]), house.catdv.requests) == (("configuration", "configuration", ""), [])


async def test_find_clips_escapes_values_and_keeps_to_its_catalog(house):
    searches = [
        ({"where": [{"field": "name", "value": "Take (2) ~ final"}]}, [seed.BRACKETS]),
        ({"where": [{"field": "name", "value": "x))or((clip.name)has(a"}]}, []),
        ({"catalog": "Promos", "where": [{"field": STATE, "value": ["Ready", "Approved"]}]}, [HARBOUR, 4103]),
        ({"catalog": PROMOS, "where": [{"field": STATE, "operator": "is_blank"}]}, [seed.NO_MEDIA]),
        ({"catalog": "Rushes", "query": "((clip.name)has(Fish))or((clip.name)has(Harbour))"}, [MARKED]),
        ({"where": [{"field": NON_ASCII, "operator": "contains", "value": "úsvit"}]}, [HARBOUR]),
    ]
    steps = {f"find{n}": action("find_clips", **search) for n, (search, _) in enumerate(searches)}
    job = await house.run(in_turn(**steps))
    assert [job.step[slug].outputs["ids"] for slug in steps] == [ids for _, ids in searches]


async def test_find_clips_reads_every_page_and_says_when_its_limit_cut_the_list(house):
    ids = [house.catdv.library.add_clip({"name": "Take", "bin": "Many"})["ID"] for _ in range(230)]
    where = [{"field": "bin", "value": "Many"}]
    steps = in_turn(
        all=action("find_clips", where=where, limit=230), cut=action("find_clips", where=where, limit=5)
    )
    job = await house.run(steps)
    everything, cut = job.step["all"].outputs, job.step["cut"].outputs
    assert (everything["ids"], everything["truncated"], cut["ids"], cut["truncated"]) == (
        ids,
        False,
        ids[:5],
        True,
    )


async def test_find_clips_with_no_limit_gives_all_or_fails(house, monkeypatch):
    ids = [house.catdv.library.add_clip({"name": "Take", "bin": "Many"})["ID"] for _ in range(1001)]
    find = action("find_clips", where=[{"field": "bin", "value": "Many"}])
    assert (await house.do(find)).outputs["ids"] == ids
    monkeypatch.setattr("relay.shared.steps.types.catdv.MOST_CLIPS", 5)
    assert fault_of(await house.do(find)) == ("configuration", "configuration", "")


async def test_find_clips_misses_none_when_the_result_shrinks_between_pages(house):
    library = house.catdv.library
    ids = [library.add_clip({"name": "Take", "bin": "Many"})["ID"] for _ in range(8)]
    switch(house.catdv, largest_take=3)
    house.catdv.fail("GET", "*/clips", Call(lambda _: [library.clips.pop(each) for each in ids[:2]]), skip=1)
    step = await house.do(action("find_clips", where=[{"field": "bin", "value": "Many"}]))
    assert step.outputs["ids"] == ids[2:]


async def test_an_unknown_or_ambiguous_catalog_and_a_bad_query_are_named(house):
    house.catdv.library.add_catalog(40, "Promos")
    missing = await house.do(action("create_clip", catalog="Nowhere", path="/a.mov"))
    ambiguous = await house.do(action("find_clips", catalog="Promos"))
    assert (missing.error.kind, "'Nowhere'" in missing.error.message) == ("not_found", True)
    assert (ambiguous.error.kind, "17, 40" in ambiguous.error.message) == ("configuration", True)
    assert (await house.do(action("find_clips", query="((broken"))).error.kind == "configuration"
    assert not house.catdv.writes


async def test_create_clip_registers_the_carried_file(house, tmp_path):
    (file := tmp_path / "A001 (1).mov").write_bytes(b"12345")
    step = await house.do(action("create_clip", catalog=PROMOS, duration=10.01, fps=29.97), file=file)
    clip = house.catdv.library.clips[step.outputs["clip_id"]]
    assert (clip["name"], clip["media"]["filePath"], clip["media"]["fileSize"]) == (file.name, str(file), 5)
    assert (clip["duration"]["fmt"], clip["duration"]["frm"]) == (2997, 300)


async def test_a_lost_create_goes_on_with_the_id_that_a_person_gives(house):
    house.catdv.fail("POST", "*/clips", Drop(after=True))
    create = action("create_clip", catalog=PROMOS, path="/media/a.mov")
    job = await house.run(in_turn(create=create, update=update("${steps.create.clip_id}")))
    [entry] = await entries_of(house.relay, job.id)
    assert (list(entry.needs), "'a.mov'" in entry.advice) == (["clip_id"], True)
    [(_, made, _)] = house.catdv.writes
    with pytest.raises(Exception, match="clip_id"):
        await house.relay.call("ResolveOutcome", id=entry.id, applied=True)
    await house.relay.call("ResolveOutcome", id=entry.id, applied=True, values={"clip_id": str(made)})
    await house.relay.until(job.id, lambda job: job.status == "succeeded")
    assert [write[:2] for write in house.catdv.writes] == [("POST", made), ("PUT", made)]


async def test_add_markers_keeps_other_peoples_exactly_and_adds_none_twice(house):
    theirs = copy.deepcopy(house.catdv.library.clips[MARKED]["markers"])
    markers = [{"name": "Black", "at": 10, "duration": 2, "category": "QC"}, {"name": "x" * 300, "at": "20s"}]
    add = action("add_markers", clip_id=MARKED, markers=markers)
    job = await house.run(in_turn(first=add, again=add))
    assert [job.step[slug].outputs["added"] for slug in ("first", "again")] == [2, 0]
    *kept, black, long = house.catdv.library.clips[MARKED]["markers"]
    assert (kept, black["in"]["secs"], black["out"]["secs"], long["description"]) == (
        theirs,
        10,
        12,
        "x" * 300,
    )
    assert [request.json().keys() for request in house.catdv.received("PUT")] == [{"markers"}]


async def test_jobs_that_mark_one_clip_at_once_keep_each_others_markers(house):
    await house.connect(seats=5)
    await house.apply({"mark": action("add_markers", clip_id=HARBOUR, markers="${trigger.payload}")})
    for second in range(5, 10):
        await house.relay.start(payload=[{"name": "Note", "at": second}])
    await house.relay.idle()
    seconds = sorted(marker["in"]["secs"] for marker in house.catdv.library.clips[HARBOUR]["markers"])
    assert seconds == [3602, 3605, 3606, 3607, 3608, 3609]


async def test_a_rehearsal_reads_and_writes_nothing(house):
    steps = in_turn(
        get=read(),
        update=update(),
        create=action("create_clip", catalog=PROMOS, path="/a.mov"),
        mark=action("add_markers", clip_id=HARBOUR, markers=[{"name": "Black", "at": 1}]),
    )
    job = await house.relay.rehearse(workflow(steps, connections={"catdv": house.credential}))
    assert (job.status, job.step["get"].outputs["clip"]["name"]) == ("succeeded", "Harbour dawn")
    assert not house.catdv.writes


@pytest.mark.parametrize(
    "switches",
    [{"largest_take": 4}, {"field_list": "fields", "inline_picklists": False}, {"field_list": "bare"}],
    ids=["paged", "under_fields", "bare"],
)
async def test_the_field_picker_lists_custom_clip_fields_and_asks_again_only_to_refresh(house, switches):
    async def fields(**options):
        answer = await house.relay.call("ListCatdvFields", credential=house.credential, **options)
        return {field.identifier: field for field in answer.fields}

    switch(house.catdv, **switches)
    first = await fields()
    assert (len(first), "name" in first, "acme.reel" in first) == (9, False, False)
    assert (first[STATE].choices, first["acme.framing"].choices[0]) == (
        ["Ready", "Approved", "Rejected"],
        "Wide",
    )
    assert (first[KEYWORDS].multi_value, first["acme.house.id"].editable) == (True, False)
    house.catdv.library.remove_field(STATE)
    assert (STATE in await fields(), house.count("POST session")) == (True, 1)
    assert (STATE in await fields(refresh=True), house.count("POST session")) == (False, 2)
