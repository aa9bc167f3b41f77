import json
import re

from playwright.async_api import expect
from ruamel.yaml import YAML

from tests.harness import workflow

LONG_ID = "9007199254740993123"

WITH_LOOPS = f"""\
# Sends each file of a delivery.
format: 1
id: deliver
name: Deliver
on_error: tell
steps:
  start:
    type: trigger.manual
    next: each
  each:
    type: flow.for_each
    note: One at a time, since the server is slow.
    with:
      items: ${{trigger.payload.files}}
    first: both
    steps:
      both:
        type: flow.parallel
        first: [left, right]
        steps:
          left:
            type: vars.set
            note: |
              Two lines,
              and a colon: here.
            with:
              values: {{id: {LONG_ID}, at: 02:30, answer: no, code: "007"}} # all kept
          right:
            type: log
            disabled: not yet
            with: {{message: "${{loop.value}}"}}
  tell:
    type: log
    with: {{message: "${{error.message}}"}}
"""


def meaning(source):
    def without_positions(holder):
        steps = {slug: without_positions(step) for slug, step in holder.get("steps", {}).items()}
        return {key: value for key, value in holder.items() if key != "position"} | {"steps": steps}

    return without_positions(YAML(typ="safe", pure=True).load(source))


def log(message, **more):
    return {"type": "log", "with": {"message": message}, **more}


async def open_workflow(node, tab, steps, **more):
    await node.apply(workflow(steps, **more))
    await tab.go("/workflows/flow")
    await expect(tab.step("start")).to_be_attached()
    await tab.no_longer_sees("Checking…")


async def saved(node, id="flow"):
    return meaning((await node.call("GetWorkflow", id=id)).source)


async def test_a_workflow_with_loops_and_notes_goes_from_file_to_editor_to_file_unchanged(tab, tmp_path):
    file = tmp_path / "deliver.yaml"
    file.write_bytes(b"\xef\xbb\xbf" + WITH_LOOPS.replace("\n", "\r\n").encode())
    await tab.go("/workflows")
    async with tab.page.expect_file_chooser() as chooser:
        await tab.click("Import")
    await (await chooser.value).set_files(file)

    for slug in ("start", "each", "both", "right", "tell", "left"):
        await tab.select(slug)
    await tab.sees(LONG_ID, tab.bench)
    await tab.sees("Saved, version 1")
    frame, inner = await tab.step("each").bounding_box(), await tab.step("left").bounding_box()
    assert frame["y"] < inner["y"] < inner["y"] + inner["height"] < frame["y"] + frame["height"]

    x, y = await tab.centre(tab.step("start"))
    await tab.drag(tab.step("start"), x - 60, y - 20)
    await tab.save(version=2)
    exported = await tab.export()
    assert meaning(exported) == meaning(WITH_LOOPS)
    assert all(text in exported for text in ("# Sends each file", "# all kept", LONG_ID, "position:"))


async def test_the_second_of_two_tabs_to_save_is_refused_sees_the_difference_and_keeps_its_draft(
    node, new_tab
):
    first, second = await new_tab(), await new_tab()
    for tab, message in ((first, "from the first"), (second, "from the second")):
        await open_workflow(node, tab, {"say": log("hello")})
        await tab.select("say")
        await tab.type("Message", message)
    await first.save(version=2)

    await second.click("Save")
    await second.sees("Someone else saved first")
    await second.sees("from the first", second.dialog)
    await second.click("Keep editing")
    await expect(second.field("Message")).to_have_text("from the second")
    assert (await saved(node))["steps"]["say"]["with"] == {"message": "from the first"}


async def test_renaming_copy_changes_only_its_own_references(node, tab):
    both = "${steps.copy.message} ${steps.copy2.message} steps.copy"
    await open_workflow(
        node, tab, {"copy": log("a", next="copy2"), "copy2": log("b", next="say"), "say": log(both)}
    )
    await tab.select("copy")
    await tab.type("Slug", "copy2")
    await tab.sees("Another step has this slug")
    await tab.type("Slug", "archive")
    await tab.page.keyboard.press("Enter")
    await expect(tab.route("archive", "success", "copy2")).to_be_attached()
    await tab.save(version=2)
    steps = (await saved(node))["steps"]
    assert steps["say"]["with"]["message"] == "${steps.archive.message} ${steps.copy2.message} steps.copy"
    assert steps["start"]["next"] == "archive"


async def test_steps_are_connected_copied_looped_and_deleted_on_the_canvas_and_each_can_be_undone(node, tab):
    loop = {"type": "flow.for_each", "with": {"items": [1]}, "first": "inner", "steps": {"inner": log("i")}}
    await open_workflow(node, tab, {"a": log("a", next="each"), "each": loop, "b": log("b")})
    keyboard = tab.page.keyboard

    await tab.drag(tab.step("each").get_by_text("success"), *await tab.centre(tab.step("b")))
    await expect(tab.route("each", "success", "b")).to_be_attached()

    await tab.select("a")
    await keyboard.press("ControlOrMeta+c")
    await keyboard.press("ControlOrMeta+v")
    await expect(tab.field("Slug")).to_have_value("a_2")
    await tab.select("a_2")
    await keyboard.press("Delete")
    await expect(tab.step("a_2")).to_have_count(0)
    await keyboard.press("ControlOrMeta+z")
    await expect(tab.step("a_2")).to_be_visible()
    await keyboard.press("ControlOrMeta+Shift+z")
    await expect(tab.step("a_2")).to_have_count(0)

    await tab.type("Search steps", "wait")
    await tab.page.get_by_role("button", name="Wait", exact=True).drag_to(tab.step("inner"))
    await tab.type("For", "5m")
    await tab.select("a")
    await tab.click("Remove the route for success")
    await tab.pick("List")
    await expect(tab.page.get_by_role("row", name="For each")).to_contain_text("success → b")
    await tab.save(version=2)
    steps = (await saved(node))["steps"]
    assert steps["each"]["steps"]["wait"]["with"] == {"for": "5m"}
    assert (list(steps), "next" in steps["a"]) == (["start", "a", "each", "b"], False)


async def test_a_problem_shows_as_one_types_and_opens_its_field_as_does_a_save(node, tab):
    await open_workflow(node, tab, {"a": log("a", next="b"), "b": log("b")})
    await tab.select("b")
    await tab.type("Message", "${steps.a.mesage}")
    await tab.sees("steps.a.message", tab.problems)
    await expect(tab.step("b").get_by_label("1 problem")).to_be_visible()

    await tab.select("a")
    await tab.problems.get_by_role("button", name="mesage").click()
    await expect(tab.field("Message")).to_be_focused()

    await tab.select("a")
    await tab.click("Save")
    await tab.sees("Version 1 stays armed")
    await expect(tab.field("Message")).to_be_focused()
    await expect(tab.field("Slug")).to_have_value("b")


async def test_the_yaml_view_edits_the_same_draft_and_leaving_asks_first(node, tab):
    await open_workflow(node, tab, {"say": log("hello")})
    await tab.pick("YAML")
    await tab.type("Workflow file", "steps: [")
    await tab.pick("Canvas")
    await tab.sees("The file is not YAML just now")
    await tab.pick("YAML")
    await tab.type("Workflow file", WITH_LOOPS.replace("id: deliver", "id: flow"))
    await tab.pick("Canvas")
    await expect(tab.step("left")).to_be_visible()

    await tab.click("Jobs", role="link")
    await tab.click("Keep editing")
    await tab.save(version=2)

    await tab.click("Versions")
    await tab.sees("One at a time", tab.dialog)
    await tab.click("Restore version 1")
    await tab.sees("Saved, version 3")
    await expect(tab.step("say")).to_be_visible()
    await tab.click("Jobs", role="link")
    await tab.sees("No jobs yet")


async def test_a_form_shows_only_the_fields_of_the_chosen_mode_and_writes_only_what_was_set(node, tab):
    await open_workflow(node, tab, {"post": {"type": "http.request", "with": {"url": "http://127.0.0.1:9/"}}})
    await tab.select("post")
    await tab.choose("Method", "POST")
    await tab.pick("Text", tab.bench)
    await tab.type("Text", "dropped with its mode")
    await tab.pick("JSON", tab.bench)
    await expect(tab.field("Text")).to_have_count(0)
    await tab.field("JSON").click()
    await tab.page.keyboard.type(f'{{"id": {LONG_ID}, "code": "007"}}')
    await tab.add_pair("Headers", "X-Show", "007")
    await tab.save(version=2)
    assert (await saved(node))["steps"]["post"]["with"] == {
        "url": "http://127.0.0.1:9/",
        "method": "POST",
        "json": {"id": int(LONG_ID), "code": "007"},
        "headers": {"X-Show": "007"},
    }


async def test_every_step_type_gets_a_form_with_all_its_required_settings(node, tab):
    types = (await node.call("ListStepTypes")).step_types
    steps = {re.sub(r"\W", "_", each.name): {"type": each.name} for each in types}
    await node.call("SaveWorkflow", source=json.dumps({"format": 1, "id": "all", "steps": steps}))
    await tab.go("/workflows/all")
    await tab.pick("List")
    rows = tab.page.locator(".list-step")
    for index, declared in enumerate(types):
        await rows.nth(index).press("Enter")
        await expect(tab.page.locator(".bench h2")).to_have_text(declared.title)
        shown = await tab.page.locator("[data-setting]").evaluate_all(
            "all => all.map(one => one.dataset.setting)"
        )
        assert set(json.loads(declared.settings_schema_json).get("required", [])) <= set(shown), declared.name
    await expect(tab.page.get_by_role("button", name="Save", exact=True)).to_be_disabled()


async def test_a_rehearsal_takes_a_given_error_and_a_replay_takes_the_same_input(node, tab):
    call = {
        "type": "http.request",
        "with": {"method": "POST", "url": "http://127.0.0.1:9/"},
        "next": {"not_found": "say"},
    }
    await open_workflow(node, tab, {"call": call, "say": log("no ${trigger.payload.id}")})
    await tab.click("Rehearse")
    await tab.type("Payload", f'{{"id": {LONG_ID}}}')
    await tab.click("Add to the given results")
    await tab.choose("Step 1", "call")
    await tab.choose("Result 1", "not_found")
    await tab.click("Start")
    await expect(tab.route("call", "not_found", "say")).to_have_class(re.compile("route-taken"))

    await tab.select("say")
    await tab.type("Message", "still no ${trigger.payload.id}")
    await tab.click("Last test", role="tab")
    await tab.sees(f'"no {LONG_ID}"', tab.bench)
    await tab.click("Replay")
    await tab.click("Start")
    await tab.sees(f'"still no {LONG_ID}"', tab.bench)
    assert {job.mode for job in await node.jobs()} == {"rehearsal"}


async def test_dragging_one_of_200_steps_touches_only_that_step_and_its_routes(node, tab):
    await node.apply(workflow({f"s{n}": log("x", next=f"s{n + 1}") for n in range(199)} | {"s199": log("x")}))
    await tab.go("/workflows/flow?step=s100")
    await tab.sees("No problems")
    x, y = await tab.centre(tab.step("s100"))
    await tab.page.mouse.down()
    await tab.page.mouse.move(x + 10, y, steps=3)
    await tab.page.evaluate("""() => {
        window.touched = new Set();
        new MutationObserver((changes) => changes.forEach(({target}) => {
            touched.add((target.closest ? target : target.parentElement).closest("[data-id]")?.dataset.id);
        })).observe(document.querySelector(".stage"), {subtree: true, attributes: true, childList: true});
    }""")
    await tab.page.mouse.move(x + 120, y + 10, steps=20)
    touched = await tab.page.evaluate("[...touched].filter(Boolean)")
    await tab.page.mouse.up()
    assert sorted(touched) == ["s100", "s100:success:s101", "s99:success:s100"]
    await tab.sees("Draft, not saved")
