"""Real processes, killed in the middle of transfers."""

import base64
from pathlib import Path
from urllib.parse import parse_qs

from tests.delivery.steps import MIB, Stall, begin, chain, clip, error, names, outputs, step
from tests.harness import eventually
from tests.harness.processes import Cluster, NodeProcess
from tests.simulators.aws import AwsServer
from tests.simulators.iconik import IconikSimulator
from tests.simulators.iconik.storage import B2_TOKEN
from tests.simulators.server import Reply
from tests.simulators.sftp import SftpServer

ICONIK = {"connections": {"iconik": "iconik"}}


async def test_transfers_finish_whole_after_the_executor_and_connectors_are_killed(tmp_path, postgres_url):
    source, out = clip(tmp_path / "clip.mov", 17 * MIB), tmp_path / "out"
    with IconikSimulator() as iconik, AwsServer() as aws, SftpServer(tmp_path / "server") as sftp:
        bucket = aws.add_bucket()
        held = iconik.add_asset("Held", content=source, file_name="iconik.mov")["id"]
        aws.client("s3").put_object(Bucket=bucket, Key="s3.mov", Body=source.read_bytes())
        transfers = {
            "iconik_up": step("iconik.upload", source=source),
            "iconik_down": step("iconik.download", asset_id=held, to=f"{out}/"),
            "s3_up": step("s3.upload", credential="aws", bucket=bucket, source=source),
            "s3_down": step("s3.download", credential="aws", bucket=bucket, key="s3.mov", to=f"{out}/"),
            "sftp_up": step("sftp.upload", credential="sftp", source=source),
        }

        def stall_all():
            places = [(iconik, "PUT", "/storage/*"), (iconik, "GET", "/storage/*"), (aws, "GET", "*/s3.mov")]
            rules = [server.fail(method, path, Stall(5 * MIB)) for server, method, path in places]
            rules.append(aws.fail("PUT", "*", Stall(5 * MIB), when=lambda each: "partNumber=1" in each.query))
            return [rule.fault for rule in rules]

        async with Cluster(tmp_path, postgres_url) as cluster:
            node = cluster.client
            for kind, server in {"iconik": iconik, "aws": aws, "sftp": sftp}.items():
                await node.credential(kind, kind, **server.credential)
            stalls, sftp.stall_after = stall_all(), 5 * MIB
            jobs = [await begin(node, {"it": it}, id=name, **ICONIK) for name, it in transfers.items()]
            for victim in (cluster.executor[0], cluster.connectors[0]):
                for stall in stalls:
                    await stall.until_reached()
                await eventually(sftp.stalled.is_set)
                await victim.kill()
                assert all(name.startswith(".") for name in [*names(out), *sftp.names()])
                assert aws.keys(bucket) == ["s3.mov"] and not iconik.received("PATCH")
                if victim is cluster.executor[0]:
                    stalls = stall_all()
                else:
                    sftp.release()
                await victim.start()
            done = [outputs(await node.finished(job_id, 120)) for job_id in jobs]
            assert not await node.attention()
        assert len(iconik.assets) == len(iconik.formats) == len(iconik.files) == 2
        assert names(out) == ["iconik.mov", "s3.mov"] and sftp.names() == ["clip.mov"]
        copies = [iconik.stored_path(done[0]["file_id"]), *out.iterdir(), sftp.root / "clip.mov"]
        assert {aws.content(bucket, "clip.mov"), *map(Path.read_bytes, copies)} == {source.read_bytes()}
        assert not aws.open_uploads(bucket)


async def test_a_kill_halfway_leaves_one_asset_and_failures_leave_no_token_anywhere(tmp_path):
    source = clip(tmp_path / "clip.mov", 9 * MIB)
    steps = chain(report=step("iconik.report_job"), it=step("iconik.upload", source=source))
    with IconikSimulator() as iconik:
        iconik.storage["method"] = "B2"
        async with NodeProcess(tmp_path, RELAY_LOG_LEVEL="debug") as process:
            node = process.client
            await node.credential("iconik", "iconik", **iconik.credential)
            iconik.fail("POST", "/storage/*", stall := Stall(4 * MIB))
            job_id = await begin(node, steps, **ICONIK)
            await stall.until_reached()
            await process.restart()
            jobs = [await node.finished(job_id)]
            assert iconik.stored_path(outputs(jobs[0])["file_id"]).read_bytes() == source.read_bytes()
            assert len(iconik.assets) == len(iconik.files) == 1
            listed = iconik.jobs[outputs(jobs[0], "report")["job_id"]]
            await eventually(lambda: listed["status"] == "FINISHED")

            token = iconik.auth_token
            echo = {"errors": [f"Bad token {token}", base64.b64encode(token.encode()).decode()]}
            for path, reply in [
                ("*/v1/assets/", Reply(401, echo)),
                ("*/v1/assets/", Reply(502, echo)),
                ("/storage/*", Reply(403, f"<Error><Code>{B2_TOKEN}</Code></Error>")),
            ]:
                iconik.fail("POST", path, reply)
                jobs.append(await node.finished(await node.start()))
                assert "[hidden]" in error(jobs[-1]).message
            shown = repr([jobs, await node.attention(), iconik.jobs]) + process.output()
        kept = shown.encode() + b"".join(
            each.read_bytes() for each in process.data.rglob("*") if each.is_file()
        )
        signatures = [parse_qs(each.query)["signature"][0] for each in iconik.received("*", "/storage/*")]
        for secret in (token, echo["errors"][1], B2_TOKEN, *signatures):
            assert secret.encode() not in kept
