"""No workflow reaches the data folder, a key or the process's environment, by any name."""

import os
import subprocess

import grpc
import pytest
import trustme

from tests.files.bench import action, contents, fails, names, put, succeeds
from tests.harness import workflow
from tests.harness.client import Client
from tests.harness.in_process import InProcess


@pytest.fixture
async def home(tmp_path):
    """A node whose data folder lies beside its media, as in someone's home folder."""
    async with InProcess(tmp_path / "home/relay") as relay:
        put(tmp_path / "home/media/a.mov")
        yield relay


async def refused(relay, step_type, /, **settings):
    error = await fails(relay, "permission", step_type, **settings)
    assert "no workflow may read or change" in error.message, error.message


async def test_no_step_reads_a_file_of_the_data_folder(home, tmp_path):
    key, out = home.data / "secret.key", f"{tmp_path}/out/"
    await home.credential("mail", "smtp", host="127.0.0.1", port=9, sender="relay@example.test")
    for step_type, settings in [
        ("data.read", {"source": key, "format": "csv"}),
        ("file.copy", {"source": key, "to": out}),
        ("file.move", {"source": key, "to": out}),
        ("file.delete", {"source": key, "without_proof": True}),
        ("file.delete", {"source": put(tmp_path / "guess"), "proof": {"path": str(key)}}),
        ("file.checksum", {"source": key}),
        ("file.list", {"source": home.data}),
        ("mhl.create", {"source": home.data}),
        ("media.probe", {"source": key}),
        (
            "http.request",
            {"url": home.url, "method": "POST", "multipart_files": {"f": key}},
        ),
        ("email.send", {"credential": "mail", "to": "a@example.test", "subject": "x", "attachments": [key]}),
    ]:
        await refused(home, step_type, **settings)
    assert key.exists() and not os.path.exists(out)


async def test_no_other_name_leads_into_it(home, tmp_path):
    (tmp_path / "link").symlink_to(home.data)
    (tmp_path / "inner").symlink_to(home.data / "scratch")
    os.link(home.data / "token", tmp_path / "hard.csv")
    for source in [
        f"{tmp_path}/link/token",
        f"{tmp_path}/home/media/../relay/token",
        f"{tmp_path}/inner/../token",
        f"{tmp_path}/hard.csv",
        f"/proc/self/root{home.data}/token",
        "${job.scratch | dirname | dirname}/token",
        "/proc/self/environ",
        f"/proc/{os.getpid()}/task/{os.getpid()}/environ",
    ]:
        await refused(home, "data.read", source=source, format="csv")


async def test_a_second_mount_does_not_lead_into_it(sshfs, tmp_path):
    (bound := tmp_path / "bound").mkdir()
    async with InProcess(sshfs.served / "relay") as relay:
        await refused(relay, "data.read", source=sshfs.path / "relay/token", format="csv")
        await refused(relay, "file.copy", source=sshfs.path, to=tmp_path / "out")
        if subprocess.run(["mount", "--bind", relay.data, bound]).returncode:
            pytest.skip("this user may not mount")
        try:
            await refused(relay, "data.read", source=bound / "token", format="csv")
        finally:
            subprocess.run(["umount", "--lazy", bound], check=True)


async def test_a_folder_that_holds_it_is_not_taken_whole_and_is_listed_without_it(home, tmp_path):
    above = tmp_path / "home"
    await refused(home, "file.copy", source=above, to=f"{tmp_path}/out/")
    await refused(home, "file.move", source=above, to=f"{tmp_path}/out/")
    await refused(home, "file.delete", source=above, without_proof=True)
    os.link(home.data / "secret.key", above / "media/b.mov")
    await refused(home, "file.copy", source=above / "media", to=f"{tmp_path}/out/")
    listed = await succeeds(home, "file.list", source=above, recursive=True, hidden=True)
    assert listed["paths"] == [str(above / "media/a.mov")] and names(tmp_path) == ["home"]


async def test_no_step_writes_into_it(home, tmp_path):
    before, planted = (home.data / "token").read_bytes(), put(tmp_path / "in/relay/token", "mine")
    await refused(home, "file.write", to=home.data / "token", text="mine", if_exists="overwrite")
    await refused(home, "file.copy", source=planted, to=f"{home.data}/new/")
    await refused(home, "file.copy", source=planted.parent, to=f"{tmp_path}/home/", if_exists="overwrite")
    await refused(home, "http.request", url=f"{home.url}/healthz", save_to=home.data / "token")
    assert (home.data / "token").read_bytes() == before and not (home.data / "new").exists()


async def test_the_tls_key_is_reached_neither_by_name_nor_as_a_sidecar(data, tmp_path):
    issued = trustme.CA().issue_cert("127.0.0.1")
    certificate = put(tmp_path / "tls/server.crt", issued.cert_chain_pems[0].bytes())
    key = put(tmp_path / "tls/server.key", issued.private_key_pem.bytes())
    async with InProcess(data, tls_certificate=certificate, tls_key=key) as node:
        relay = Client(node.node.local_grpc, "", node.token)
        await refused(relay, "file.copy", source=key, to=f"{tmp_path}/out/")
        await refused(relay, "file.copy", source=certificate, to=f"{tmp_path}/out/", with_sidecars=True)
        await succeeds(relay, "file.copy", source=certificate, to=f"{tmp_path}/out/")
        await relay.close()
    assert list(contents(tmp_path / "out")) == ["server.crt"]


async def test_a_job_cannot_be_given_such_a_file_by_hand_or_by_a_loop_or_in_a_rehearsal(home):
    read, token = action("data.read", format="csv"), home.data / "token"
    await home.apply(flow := workflow({"it": read}))
    for begun in (home.start(file=token), home.rehearse(flow, item=token)):
        with pytest.raises(grpc.aio.AioRpcError, match="Relay's data folder"):
            await begun
    each = action("flow.for_each", items=[{"path": token}]) | {"first": "it", "steps": {"it": read}}
    job = await home.rehearse(workflow({"each": each}))
    assert job.step["it"].error.kind == "permission" and token.read_text().strip() not in str(job)
