import pytest
import trustme

from relay.connectors.mail.message import LARGEST_ATTACHMENTS
from tests.delivery.steps import begin, clip, error, outputs, step
from tests.harness import eventually
from tests.simulators.smtp import DROP, HANG, SENDER, SmtpServer


@pytest.fixture
async def server(node):
    with SmtpServer() as server:
        await node.credential("mail", "smtp", **server.credential)
        yield server


def mail(**settings):
    usual = {"credential": "mail", "to": "qc@post.example", "subject": "Rejected", "retry_window": 30}
    return {"it": step("email.send", **usual | settings)}


@pytest.mark.parametrize("security", ["starttls", "tls", "none"])
async def test_a_message_arrives_with_its_attachments(node, tmp_path, security):
    report = clip(tmp_path / "Prüfbericht 1.pdf", 100_000)
    with SmtpServer(security=security) as server:
        await node.credential("mail", "smtp", **server.credential)
        assert (await node.call("VerifyCredential", id="mail")).credential.state == "verified"
        people = {"to": '"Doe, Jo" <jo@post.example>; qc@post.example,', "bcc": ["log@post.example"]}
        job = await node.run(
            mail(subject="Zu laut – 3 dB", text="Grüße\n.\nEnde", attachments=report, **people)
        )
    (message,) = server.messages
    assert server.recipients == [["jo@post.example", "qc@post.example", "log@post.example"]]
    assert (message["Subject"], message["From"], message["Bcc"]) == ("Zu laut – 3 dB", SENDER, None)
    assert message["Message-ID"].strip() == outputs(job)["message_id"]
    assert message.get_body().get_content().splitlines() == ["Grüße", ".", "Ende"]
    (attached,) = message.iter_attachments()
    assert (attached.get_filename(), attached.get_content()) == (report.name, report.read_bytes())


@pytest.mark.parametrize(
    "value", ["Hi\r\nBcc: other@post.example", "=?utf-8?q?Hi=0D=0ABcc:_other@post.example?="]
)
async def test_a_value_adds_no_header(node, server, value):
    outputs(await node.run(mail(subject="${trigger.payload.name}"), {"name": value}))
    assert server.messages[0]["Bcc"] is None and server.recipients == [["qc@post.example"]]
    assert server.messages[0]["Subject"] == " ".join(value.splitlines())


async def test_a_message_that_may_have_been_accepted_is_not_sent_again(node, server):
    server.data_replies = ["451 Try later", DROP]
    job = await node.run(mail())
    assert error(job).kind == "outcome_unknown" and len(server.messages) == 1
    (entry,) = [each for each in await node.attention() if each.job_id == job.id]
    assert server.messages[0]["Message-ID"].strip() in entry.advice


async def test_nor_is_it_after_a_restart(sqlite_relay, server):
    await sqlite_relay.credential("mail", "smtp", **server.credential)
    server.data_replies = [HANG]
    job_id = await begin(sqlite_relay, mail())
    await eventually(server.hanging.is_set)
    await sqlite_relay.restart()
    assert error(await sqlite_relay.finished(job_id)).kind == "outcome_unknown"
    assert len(server.messages) == 1


async def test_a_refused_recipient_is_named_and_nobody_gets_the_message(node, server):
    server.recipient_replies["gone@post.example"] = "550 No such user"
    failure = error(await node.run(mail(cc="gone@post.example")))
    assert failure.kind == "invalid_request" and "gone@post.example" in failure.message
    assert not server.messages


async def test_the_password_goes_only_over_tls_that_can_be_trusted(node, server):
    await node.credential("mail", "smtp", ca_certificate=trustme.CA().cert_pem.bytes().decode())
    assert "certificate cannot be trusted" in error(await node.run(mail())).message
    with SmtpServer(security="none") as plain:
        await node.credential("mail", "smtp", **plain.credential | {"security": "starttls"})
        assert "STARTTLS" in error(await node.run(mail())).message
    assert not server.passwords_seen and not plain.passwords_seen
    await node.credential("mail", "smtp", **server.credential | {"password": "not-the-password"})
    assert error(await node.run(mail())).kind == "authentication"


async def test_bad_input_is_named_before_anything_is_sent(node, server, tmp_path):
    with (huge := tmp_path / "huge.mov").open("wb") as file:
        file.truncate(LARGEST_ATTACHMENTS + 1)
    assert "25 MiB" in error(await node.run(mail(attachments=[huge]))).message
    assert error(await node.run(mail(attachments=[tmp_path / "absent.pdf"]))).kind == "not_found"
    for to in ("Jo Doe", "jo@post.example qc@post.example", "jo@"):
        assert f"'{to}' is not an e-mail address" in error(await node.run(mail(to=to))).message
    assert not server.passwords_seen
