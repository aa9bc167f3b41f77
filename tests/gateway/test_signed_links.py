"""A link that grants access is shown only to those who may run the job."""

import html
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relay.shared.signed_links import without_grants
from tests.delivery.steps import chain, step
from tests.gateway.visitors import over_http, program
from tests.harness import NodeProcess, eventually, workflow

GRANT = "Zk3q9XvB7mTn2LpW8sYd"
LINKS = {
    "S3": f"https://b.s3.example/a.mov?X-Amz-Expires=60&X-Amz-Signature={GRANT}&x-id=GetObject",
    "S3, old style": f"https://b.s3.example/a.mov?Expires=1&Signature=ab/{GRANT}%3D",
    "Google": f"https://storage.example/a.mov?X-Goog-Date=2027&X-Goog-Signature={GRANT}",
    "Azure": f"https://a.blob.example/a.mov?sp=r&sig={GRANT}%2B",
    "B2": f"https://f0.example/file/a.mov?Authorization={GRANT}",
    "Akamai": f"https://cdn.example/a.m3u8?hdnts=exp=1~hmac={GRANT}",
    "a fragment": f"https://review.example/#access_token={GRANT}",
    "a password": f"ftp://client:{GRANT}@ftp.example/a.mov",
    "an unknown scheme": f"https://share.example/get?file=a.mov&k={GRANT}",
    "a web token in the path": f"https://video.example/eyJhbGciOiJI.eyJzdWIiOiIx.{GRANT}/manifest",
}
SPELLINGS = {
    "plain": str,
    "in HTML": html.escape,
    "in JSON": lambda link: json.dumps({"url": link}).replace("/", r"\/").replace("&", r"\u0026"),
    "in JSON twice": lambda link: json.dumps(json.dumps(link).replace("/", r"\/").replace("&", r"\u0026")),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("scheme", LINKS)
def test_a_link_loses_its_grant_and_keeps_its_address(scheme, spelling):
    shown = without_grants(SPELLINGS[spelling](LINKS[scheme]))
    assert GRANT not in shown and ".example" in shown and "[hidden]" in shown


def test_a_link_inside_a_link_and_an_upload_forms_signature_are_found():
    assert GRANT not in without_grants("https://player.example/?src=" + quote(LINKS["S3"], safe=""))
    assert GRANT not in without_grants(json.dumps(json.dumps({"fields": {"x-amz-signature": GRANT}})))


@pytest.mark.parametrize(
    "text",
    [
        "https://mam.example/clips?id=4108&page=2&name=a_long_name_without_any_digit.mov",
        "https://mam.example:8080/assets/5f0c1b9e-8d2a-4c11-9a57-0e6d3b7f2a41?since=2027-03-01T06:00:02Z",
        "https://mam.example/?token=${vars.token}",
        "sftp://relay@host.example:22/R&D/design=final.mov",
    ],
)
def test_an_ordinary_link_is_left_alone(text):
    assert without_grants(text) == text


@given(st.lists(st.sampled_from([*'\\"/&\n é:@', "?sig=", "u0026", "://", '"token":"', GRANT])).map("".join))
def test_json_stays_valid(text):
    assert list(json.loads(without_grants(json.dumps({"a": text, "b": json.dumps([text])})))) == ["a", "b"]


async def test_a_viewer_sees_no_presigned_link_wherever_it_flows_and_an_operator_does(tmp_path):
    link = "${steps.link.url}"
    async with NodeProcess(tmp_path) as process:
        relay = process.client
        keys = {"access_key_id": "testing", "secret_access_key": "dummy-secret-key"}
        await relay.credential("aws", "aws", region="eu-west-1", endpoint="http://127.0.0.1:9", **keys)
        await relay.call(
            "SaveCollection", collection={"name": "links", "fields": [{"name": "url", "type": "text"}]}
        )
        child = {"end": step("flow.end", outputs={"url": "${trigger.payload.url}"})}
        await relay.apply(workflow(child, id="child", trigger={"type": "trigger.start"}))
        steps = chain(
            link=step("s3.presign", credential="aws", bucket="masters", key="a.mov"),
            keep=step("vars.set", values={"url": link}),
            note=step("record.create", collection="links", values={"url": link}),
            say=step("log", message=f"See {link}"),
            write=step("file.write", to=tmp_path / "link.txt", text=link),
            child=step("workflow.start", workflow="child", body={"url": link}, wait=True),
            ask=step("flow.approval", question=f"Good? {link}"),
        )
        steps["ask"]["next"] = {"approved": "end"}
        await relay.apply(
            workflow(steps | {"end": step("flow.end", status="failed", message=f"Bad: {link}")})
        )
        job_id = await relay.start(payload={"review": LINKS["Azure"]})
        [question] = await eventually(relay.attention)
        signature = (tmp_path / "link.txt").read_text().rpartition("X-Amz-Signature=")[2]
        assert len(signature) == 64
        reads = [("GetJob", {"id": job.id}) for job in await relay.jobs()]
        reads += [("ListJobs", {}), ("ListAttention", {}), ("ListRecords", {"collection": "links"})]

        for role, sees in (("ROLE_VIEWER", False), ("ROLE_OPERATOR", True)):
            token = (await relay.call("CreateToken", name=role, role=role)).secret
            async with program(relay, token) as caller:
                for name, fields in reads:
                    over_grpc = str(await caller.call(name, **fields))
                    for shown in (over_grpc, (await over_http(relay, name, token, **fields)).text):
                        assert "masters/a.mov" in shown and (signature in shown) == sees, name
                assert (GRANT in (await caller.job(job_id)).trigger["payload"]["review"]) == sees

        await relay.call("DecideApproval", id=question.id, approved=True)
        assert signature in (await relay.finished(job_id)).message
        await eventually(lambda: "Bad: http" in process.output())
        assert signature not in process.output()


async def test_a_workflow_with_a_signed_link_typed_in_is_still_a_workflow_to_a_viewer(sqlite_relay):
    source = f"""
format: 1
id: flow
steps:
  start: {{type: trigger.manual, next: get}}
  get: {{type: http.request, with: {{url: {LINKS["Azure"]}}}}}
"""
    await sqlite_relay.apply(source)
    token = (await sqlite_relay.call("CreateToken", name="wall", role="ROLE_VIEWER")).secret
    async with program(sqlite_relay, token) as viewer:
        shown = await viewer.call("GetWorkflow", id="flow")
        checked = await viewer.call("CheckWorkflow", source=shown.source)
    assert GRANT not in str(shown) and "&sig=(hidden)}}" in shown.source
    assert not checked.problems
