import httpx

from relay.connectors.chat.messages import slack_message, teams_message
from relay.connectors.chat.webhook import failure_of, is_teams
from relay.connectors.recovery import Recovery
from relay.connectors.remote_step import RemoteStep, runs
from relay.shared import jsontext
from relay.shared.credential_kinds import ChatValues
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.hiding import hider
from relay.shared.steps.types.delivery import CHAT_POST, Posted, PostMessage


@runs(CHAT_POST)
async def post_message(settings: PostMessage, step: RemoteStep) -> Posted:
    if not (settings.title + settings.text).strip():
        raise StepFailed(ErrorKind.CONFIGURATION, "text: the message is empty.")
    if settings.link and not settings.link.startswith(("https://", "http://")):
        raise StepFailed(ErrorKind.CONFIGURATION, "link: should start with https:// or http://.")
    credential = await step.credential(settings.credential, ChatValues)
    texts = {
        name: jsontext.printable(hider.hide_in_message(getattr(settings, name))) for name in ("title", "text")
    }
    compose = teams_message if is_teams(credential.values) else slack_message
    body, truncated = compose(settings.model_copy(update=texts))

    async def attempt() -> bool:
        headers = {"Content-Type": "application/json; charset=utf-8"}
        request = httpx.Request("POST", credential.values.url, headers=headers, content=jsontext.dumps(body))
        if failure := failure_of(credential, await step.core.network.fetch(request)):
            raise failure
        return True

    await Recovery(step, settings.retry_window).write(
        "post", f"Posting to '{credential.id}'", attempt, check="Look for the message in the channel."
    )
    return Posted(truncated=truncated)
