import json

import pytest

from relay.shared.workflow.available import available_data
from relay.shared.workflow.check import check
from tests.harness import workflow

WATCH = {"type": "trigger.watch_folder", "with": {"path": "/in"}}
WEBHOOK = {"type": "trigger.webhook", "with": {"path": "order", "auth": "none"}}


def step(type, next=None, inside=None, **settings):
    nested = {"first": [*inside][:1], "steps": inside} if inside else {}
    return {"type": type, "with": settings, **nested, **({"next": next} if next else {})}


def report(next=None, **more):
    return step("file.write", next, to="/reports/a.txt", text="done", **more)


def loop(inside, next=None, items=(1, 2)):
    return step("flow.for_each", next, inside, items=items)


MOVE = step("file.move", to="/out/")
UPLOAD = step("s3.upload", credential="aws", bucket="b")
BLOCKS = {
    "reports": {"note": report()},
    "reports-aside": {"each": loop({"note": report("end"), "end": step("flow.end")})},
    "moves": {"say": step("log", "put", message="x"), "put": MOVE},
    "wraps": {"call": step("flow.block", block="moves")},
}


def warnings(steps, trigger=WATCH, **more):
    blocks = [workflow(inside, id, {"type": "trigger.block"}) for id, inside in BLOCKS.items()]
    beside = [check(json.dumps(block)).workflow for block in blocks]
    checked = check(json.dumps(workflow(steps, trigger=trigger, **more)), beside=beside)
    assert checked.valid, checked.problems
    return [problem for problem in checked.problems if "names no" in problem.message]


@pytest.mark.parametrize(
    "steps",
    [
        {"a": report("z"), "z": MOVE},
        {"a": report("z", carry="${item.size > 1}"), "z": UPLOAD},
        {"a": step("media.thumbnail", "z", to="/stills/"), "z": UPLOAD},
        {"a": report("b"), "b": step("media.loudness", "z", source="/a.wav"), "z": MOVE},
        {
            "if": step("flow.if", {"then": "a", "else": "z"}, condition="item.size"),
            "a": report("z"),
            "z": MOVE,
        },
        {"a": report("b"), "b": step("file.copy", {"error": "z"}, source="/a", to="/b"), "z": MOVE},
        {"a": report("each"), "each": loop({"z": MOVE})},
        {"each": loop({"a": report("z"), "z": MOVE}, items="${trigger.files}")},
        {"a": report("each"), "each": loop({"b": step("file.copy", "z", source="/a", to="/b")}), "z": MOVE},
        {"z": step("media.probe", "a"), "a": report("wait"), "wait": step("flow.wait", "z", **{"for": 1})},
        {"a": step("flow.block", "z", block="reports"), "z": MOVE},
        {"a": report("b"), "b": step("flow.block", "z", block="reports-aside"), "z": MOVE},
        {"a": report("z"), "z": step("flow.block", block="wraps")},
    ],
)
def test_a_step_that_would_take_a_by_product_is_warned_of(steps):
    (warning,) = warnings(steps)
    assert warning.step == "z"
    assert "carry: false" in warning.fix


@pytest.mark.parametrize(
    "steps",
    [
        {"a": report("z", carry=False), "z": MOVE},
        {"a": report("z"), "z": step("file.move", source="${item.path}", to="/out/")},
        {"a": step("media.transcode", "z", to="/proxies/", preset="h264_proxy"), "z": UPLOAD},
        {"a": report("b"), "b": step("file.copy", "z", source="/a", to="/b"), "z": MOVE},
        {"a": report({"error": "z"}), "z": MOVE},
        {"a": report("z") | {"disabled": True}, "z": MOVE},
        {"each": loop({"a": report()}, "z"), "z": MOVE},
        {"each": loop({"a": report("z")}), "z": MOVE},
        {"both": step("flow.parallel", "z", {"a": report(), "b": UPLOAD}) | {"first": ["a", "b"]}, "z": MOVE},
        {"a": report("each"), "each": loop({"z": MOVE}, items="${trigger.files}")},
        {"a": step("flow.block", "z", block="reports-aside"), "z": MOVE},
    ],
)
def test_a_step_that_gets_the_right_file_is_not(steps):
    assert warnings(steps) == []


def test_a_clip_that_would_be_registered_with_the_path_of_its_thumbnail_is_warned_of():
    def register(**more):
        steps = {
            "a": step("media.thumbnail", "z", to="/stills/"),
            "z": step("catdv.create_clip", catalog="Rushes", **more),
        }
        return warnings(steps, connections={"catdv": "house"})

    (warning,) = register()
    assert "z names no `path`" in warning.message and 'path: "${steps.a.path}"' in warning.fix
    assert register(path="${trigger.path}") == []


def test_the_on_error_path_is_followed():
    assert warnings({"a": report("b"), "b": step("log", message="x"), "z": MOVE}, on_error="z")
    assert not warnings(
        {"a": step("log", message="x"), "z": MOVE | {"next": "b"}, "b": report()}, on_error="z"
    )


def test_a_step_that_carry_false_leaves_with_no_file_is_warned_of():
    steps = {"a": step("http.request", "z", url="https://a.example", save_to="/a", carry=False), "z": MOVE}
    (warning,) = warnings(steps, WEBHOOK)
    assert "there is no file" in warning.message and "${steps.a.path}" in warning.fix
    assert warnings(steps) == warnings(steps, {"type": "trigger.manual"}) == []


@pytest.mark.parametrize("carry", [True, False])
def test_the_editor_is_told_whether_there_is_an_item(carry):
    source = json.dumps(workflow({"a": report("z", carry=carry), "z": MOVE}, trigger=WEBHOOK))
    (path,) = (each for each in available_data(source, "z") if each.reference == "item.path")
    assert path.conditional is not carry
