import httpx

from relay.connectors.chat.webhook import failure_of, is_teams
from relay.connectors.credentials.store import Credential
from relay.connectors.subject import Subject
from relay.shared.credential_kinds import ChatValues


class Chat(Subject):
    kinds = ("chat",)

    async def verify(self, credential: Credential[ChatValues]) -> str:
        """Slack refuses an empty message only once it knows the webhook. Teams would act on one."""
        url, teams = credential.values.url, is_teams(credential.values)
        request = httpx.Request("GET", url) if teams else httpx.Request("POST", url, json={})
        answer = await self.core.network.fetch(request)
        if answer.status not in (400, 405) and (failure := failure_of(credential, answer)):
            raise failure
        if teams:
            return "The address answers. Only a real message can show whether Teams posts it."
        return "Slack knows the webhook. Nothing was posted."
