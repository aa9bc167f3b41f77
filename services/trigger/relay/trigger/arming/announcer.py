"""Puts triggers' problems on the attention list and in the news, and takes them off again."""

from relay.api.v1 import attention_pb2, intake_pb2
from relay.shared.jsontext import printable
from relay.trigger.arming.armed import Armed, findings_source
from relay.trigger.arming.leases import Leases
from relay.trigger.intake import Intake

_ADVICE = "Put the cause right. Relay keeps trying, and this entry leaves by itself."


class Announcer:
    def __init__(self, intake: Intake, leases: Leases) -> None:
        self._stub = intake.stub
        self._leases = leases
        self._listed: dict[str, str] = {}

    async def announce(self, armed: Armed, was_down: bool) -> None:
        if armed.test_only or not armed.status or armed.status.state == "waiting":
            return
        title = f"The trigger '{armed.slug}' of '{armed.workflow}'"
        if armed.status.state == "problem":
            message = f"{title} is down. {armed.status.message}"
            if not was_down:
                # Stored first: whoever holds the lease next must know that there is an entry to remove.
                await self._leases.set_down(armed.name, True)
                self._listed[armed.name] = ""
            if self._listed.get(armed.name) != message:
                entry = attention_pb2.AttentionEntry(
                    id="problem",
                    kind="trigger",
                    message=message,
                    advice=_ADVICE,
                    workflow=armed.workflow,
                    step=armed.slug,
                    folder=printable(armed.folder),
                    credential=armed.credential,
                )
                await self._list(_problem_source(armed.name), entry)
                if self._listed.get(armed.name) == "":
                    await self._post("trigger_down", message, armed)
                self._listed[armed.name] = message
        elif was_down:
            await self._list(_problem_source(armed.name))
            await self._post("trigger_up", f"{title} is armed again.", armed)
            await self._leases.set_down(armed.name, False)
            self._listed.pop(armed.name, None)

    async def withdraw(self, name: str) -> None:
        """For a trigger that is no longer wanted."""
        await self._list(_problem_source(name))
        await self._list(findings_source(name))
        self._listed.pop(name, None)

    async def _list(self, source: str, *entries: attention_pb2.AttentionEntry) -> None:
        await self._stub.SetAttention(intake_pb2.SetAttentionRequest(source=source, entries=entries))

    async def _post(self, kind: str, message: str, armed: Armed) -> None:
        news = intake_pb2.News(kind=kind, message=message, workflow=armed.workflow)
        await self._stub.PostNews(intake_pb2.PostNewsRequest(news=news))


def _problem_source(name: str) -> str:
    return f"trigger:{name}"
