"""One request to an incoming webhook. Its address is the secret, so no message names it."""

import re

import httpx

from relay.connectors.credentials.store import Credential
from relay.connectors.failures import SendFailed, describe_status, failure_of_status
from relay.connectors.network.answer import Answer
from relay.shared.credential_kinds import ChatValues

_TEAMS_HOSTS = (
    ".office.com",
    ".logic.azure.com",
    ".logic.azure.us",
    ".powerplatform.com",
    ".powerautomate.com",
)
# Teams' older connectors answer 200, and put the real status in the text.
_TEAMS_FAILURE = re.compile(rb"Microsoft Teams endpoint returned HTTP error (\d{3})")


def is_teams(values: ChatValues) -> bool:
    if values.service == "auto":
        return httpx.URL(values.url).host.endswith(_TEAMS_HOSTS)
    return values.service == "teams"


def failure_of(credential: Credential[ChatValues], answer: Answer) -> SendFailed | None:
    hidden_status = _TEAMS_FAILURE.search(answer.content)
    if answer.ok and not hidden_status:
        return None
    status = int(hidden_status[1]) if hidden_status else answer.status
    message = f"{'Teams' if is_teams(credential.values) else 'Slack'} answered {describe_status(status)}"
    # Slack gives its reason as one word, such as channel_is_archived.
    message += f" ({answer.content.decode()})." if re.fullmatch(rb"[a-z_]{1,60}", answer.content) else "."
    if status in (401, 403, 404, 410):
        message += f" Check the webhook in credential '{credential.id}'."
    return failure_of_status(status, answer.headers, message, {"http": {"status": status}}, refusals={429})
