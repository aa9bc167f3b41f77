from relay.connectors.recovery import Recovery
from relay.connectors.remote_step import RemoteStep, runs
from relay.shared.credential_kinds import SmtpValues
from relay.shared.files.work import in_thread
from relay.shared.hiding import hider
from relay.shared.steps.types.delivery import EMAIL_SEND, EmailSent, SendEmail


@runs(EMAIL_SEND)
async def send_email(settings: SendEmail, step: RemoteStep) -> EmailSent:
    from relay.connectors.mail import message, smtp

    credential = await step.credential(settings.credential, SmtpValues)
    sender = credential.values.sender or (
        credential.values.username if "@" in credential.values.username else ""
    )
    settings = settings.model_copy(
        update={name: hider.hide_in_message(getattr(settings, name)) for name in ("subject", "text")}
    )
    letter = await in_thread(
        step, lambda work: message.compose(settings, sender, step.key), settings.attachments
    )

    async def attempt() -> bool:
        async with smtp.signed_in(credential, step.core.network.allow_link_local) as server:
            await smtp.hand_over(server, letter, lambda: step.stopping)
        return True

    others = len(letter.recipients) - 1
    await Recovery(step, settings.retry_window).write(
        "send",
        f"Sending '{settings.subject[:100]}' to {letter.recipients[0]}"
        + (f" and {others} more" if others else ""),
        attempt,
        check=f"Ask a recipient, or look for {letter.message_id} in the mail server's log.",
    )
    return EmailSent(message_id=letter.message_id, recipients=letter.recipients)
