"""Serves `trigger.event`."""

from collections.abc import AsyncIterator

from relay.api.v1 import intake_pb2
from relay.shared import clock, jsontext, rpc
from relay.shared.steps.types.sources import OnEvent
from relay.trigger.arming.armed import Armed
from relay.trigger.core import Core
from relay.trigger.notes import Note
from relay.trigger.offering import offer_patiently
from relay.trigger.polling.echoes import Echoes
from relay.trigger.restored import predates_restore

_POLL_SECONDS = 1
_MOST_LISTED = 100
_MOST_LINES = 10
_NEED_ATTENTION = ("trigger_down", "storage_down")
_END = 2**63 - 1


class NewsReader:
    def __init__(self, core: Core, armed: Armed) -> None:
        self._settings = armed.settings_as(OnEvent)
        self._armed = armed
        self._database = core.host.database
        self._stub = core.intake.stub
        self._note = Note(core.host.database, armed, "event")
        self._echoes = Echoes(core, armed.workflow)

    async def serve(self) -> None:
        noted = {} if self._armed.test_only else await self._note.read()
        after = noted["after"] if noted else await self._newest()
        until = noted.get("until", after)
        await self._note.write(after=after, until=until)
        while True:
            if until > after:
                await self._start(after, until)
                after = until
                await self._note.write(after=after, until=until)
            self._armed.report("armed", "Listening for Relay's news.")
            await clock.sleep(_POLL_SECONDS)
            until = await self._newest()
            async for _ in self._wanted(after, until):
                await clock.sleep(self._settings.group_for)
                until = await self._newest()
                # Noted first, so that after a crash the same key stands for the same news.
                await self._note.write(after=after, until=until)
                break

    async def _newest(self) -> int:
        return int((await self._stub.ListNews(intake_pb2.ListNewsRequest(after=_END))).newest)

    async def _wanted(self, after: int, until: int) -> AsyncIterator[intake_pb2.News]:
        while after < until:
            page = (await self._stub.ListNews(intake_pb2.ListNewsRequest(after=after))).news
            for news in page:
                if news.number <= until and await self._is_wanted(news):
                    yield news
            after = page[-1].number if page else until

    async def _is_wanted(self, news: intake_pb2.News) -> bool:
        kinds, workflows = self._settings.events, self._settings.workflows
        return (
            (not kinds or news.kind in kinds or ("attention" in kinds and news.kind in _NEED_ATTENTION))
            and (not workflows or not news.workflow or news.workflow in workflows)
            and rpc.moment_of(news.at) >= (self._armed.enabled_at or 0)
            and not (news.job_id and await self._echoes.is_echo(news.workflow, news.job_id))
        )

    async def _start(self, after: int, until: int) -> None:
        listed: list[dict[str, str]] = []
        count, first_at = 0, 0.0
        async for news in self._wanted(after, until):
            count, first_at = count + 1, first_at or rpc.moment_of(news.at)
            if count <= _MOST_LISTED:
                facts = {name: getattr(news, name) for name in ("kind", "workflow", "job_id")}
                listed.append(facts | {"message": _sentence(news), "at": clock.iso(rpc.moment_of(news.at))})
        if not count:
            return
        lines = [each["message"] for each in listed[:_MOST_LINES]]
        if count > _MOST_LINES:
            lines.append(f"And {count - _MOST_LINES:,} more.")
        event = intake_pb2.Event(
            key=f"event:{self._armed.workflow}:{self._armed.slug}:{until}",
            values_json=jsontext.dumps({"message": "\n".join(lines), "count": count, "events": listed}),
            maybe_handled=await predates_restore(self._database, self._armed, first_at),
        )
        await offer_patiently(self._armed, event)


def _sentence(news: intake_pb2.News) -> str:
    """It is read in a chat or a mail, far from the job, so it must say what it is about."""
    if not news.job_id:
        return news.message
    job = f"Job {news.job_id}" + (f" of '{news.workflow}'" if news.workflow else "")
    return f"{job} {'failed' if news.kind == 'job_failed' else 'needs attention'}: {news.message}"
