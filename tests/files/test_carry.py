import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from relay.shared.steps.declare import Settings
from relay.shared.steps.types.files import FILE_COPY, FILE_WRITE
from tests.files.bench import action, names, needs, put
from tests.files.footage import movie, stereo
from tests.harness import workflow


def report_then_move(folder, **more):
    return {
        "report": action("file.write", to=folder / "report.txt", text="done", **more) | {"next": "move"},
        "move": action("file.move", to=f"{folder}/out/"),
    }


@pytest.mark.parametrize(
    ("more", "moved"),
    [({}, "report.txt"), ({"carry": False}, "a.mov"), ({"carry": "${trigger.payload.carry}"}, "a.mov")],
)
async def test_a_step_carries_what_it_makes_unless_told_not_to(node, tmp_path, more, moved):
    job = await node.run(report_then_move(tmp_path, **more), {"carry": "no"}, put(tmp_path / "a.mov"))
    assert job.status == "succeeded", job.message
    assert names(tmp_path / "out") == [moved]


@pytest.mark.parametrize("carry", [True, False])
async def test_a_rehearsal_carries_no_more_than_a_job_would(node, tmp_path, carry):
    steps = report_then_move(tmp_path, carry=carry) | {"move": action("log", message="${item is defined}")}
    for job in (await node.rehearse(workflow(steps)), await node.run(steps)):
        assert job.step["move"].outputs["message"] == str(carry).lower()


async def test_a_by_product_of_a_step_with_no_carry_setting_is_never_carried(node, tmp_path, monkeypatch):
    assert not replace(FILE_WRITE, settings=Settings).carries({})
    monkeypatch.setitem(vars(FILE_COPY), "by_product", True)
    steps = report_then_move(tmp_path) | {
        "report": action("file.copy", to=tmp_path / "b.mov") | {"next": "move"}
    }
    await node.run(steps, file=put(tmp_path / "a.mov"))
    assert names(tmp_path / "out") == ["a.mov"]


@pytest.mark.parametrize(("carry", "moved"), [(True, "fetched.txt"), (False, "a.mov")])
async def test_a_step_that_connectors_runs_honours_carry_too(node, tmp_path, carry, moved):
    put(tmp_path / "site/a.txt")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.txt"
        fetch = action("http.request", url=url, save_to=tmp_path / "fetched.txt", carry=carry)
        steps = report_then_move(tmp_path) | {"report": fetch | {"next": "move"}}
        job = await node.run(steps, file=put(tmp_path / "a.mov"))
    assert (job.status, names(tmp_path / "out")) == ("succeeded", [moved])


@needs("ffmpeg", "ffprobe")
@pytest.mark.parametrize(
    ("step_type", "more"),
    [("media.transcode", {"preset": "wav"}), ("media.loudness", {}), ("media.thumbnail", {})],
)
async def test_a_media_step_that_does_not_carry_leaves_the_job_its_master(node, tmp_path, step_type, more):
    master = movie(tmp_path / "a.mov", stereo())
    content = master.read_bytes()
    make = action(step_type, to=f"{tmp_path}/made/", carry=False, **more) | {"next": "move"}
    job = await node.run(report_then_move(tmp_path) | {"report": make}, file=master)
    assert job.status == "succeeded", job.message
    assert len(names(tmp_path / "made")) == 1 and (tmp_path / "out/a.mov").read_bytes() == content
