"""Requests to Iconik's REST API: paced, sorted into failures, and recovered."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Self, TypeVar
from uuid import UUID

import httpx

from relay.connectors.backoff import LONGEST_SLEEP_SECONDS
from relay.connectors.credentials.store import Credential
from relay.connectors.failures import SendFailed, Unusable, describe_status, failure_of_status
from relay.connectors.iconik.pacing import Turn, reserve
from relay.connectors.network.answer import Answer
from relay.connectors.recovery import Recovery
from relay.connectors.remote_step import RemoteStep
from relay.connectors.subject import Core
from relay.shared import clock, heavy, jsontext
from relay.shared.credential_kinds import IconikValues
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.hiding import hider
from relay.shared.ledger import SendKey
from relay.shared.steps.types.iconik import IconikSettings

T = TypeVar("T")
Json = dict[str, Any]
PAGE_SIZE = 100
_QUOTED_CHARACTERS = 500


@dataclass(frozen=True)
class Call:
    method: str
    # From the service's name on, without the final slash.
    path: str
    # What a 404 means is missing, such as "asset 1234".
    about: str = "such resource"
    query: Json = field(default_factory=dict)
    body: Json | None = None

    def __str__(self) -> str:
        return f"{self.method} {self.path}/"


class Api:
    def __init__(self, core: Core, credential: Credential[IconikValues], recovery: Recovery) -> None:
        self.core = core
        self.credential = credential
        self.recovery = recovery

    async def pace(self) -> None:
        with self.recovery.off_the_clock():
            await clock.sleep((await self._book(math.inf)).seconds)

    async def _book(self, patience: float) -> Turn:
        credential_id, per_second = self.credential.id, self.credential.values.requests_per_second
        return await self.core.host.database.write(
            lambda tx: reserve(tx, credential_id, per_second, patience)
        )

    async def once(self, call: Call) -> Json:
        """One paced try, with no recovery."""
        await self.pace()
        return await self.transmit(call)

    async def read(self, call: Call) -> Json:
        return await self.recovery.read(str(call), lambda: self.once(call))

    async def read_or_empty(self, call: Call) -> Json:
        """For the calls where 404 is Iconik's way to say "none"."""

        async def attempt() -> Json:
            try:
                return await self.once(call)
            except SendFailed as failure:
                if failure.kind is not ErrorKind.NOT_FOUND:
                    raise
                return {}

        return await self.recovery.read(str(call), attempt)

    async def of_asset(self, asset_id: str, kind: str) -> list[Json]:
        """All its formats, file_sets or files."""
        found: dict[str, Json] = {}
        query: Json = {"per_page": PAGE_SIZE}
        while True:
            page = await self.read_or_empty(Call("GET", f"files/v1/assets/{asset_id}/{kind}", query=query))
            if not (new := {item["id"]: item for item in objects(page) if item["id"] not in found}):
                return list(found.values())
            found |= new
            query = query | {"last_id": list(new)[-1]}

    async def pages(self, call: Call, place: Json | None = None) -> AsyncIterator[list[Json]]:
        """Pages by number. Counts and links are optional in Iconik's lists, and so is paging itself.

        `place` is filled with how far it has come. Given again, it goes on from there.
        """
        place = {} if place is None else place
        number, seen = place.get("number", 1), place.setdefault("seen", {})
        while True:
            numbered = Call(
                "GET", call.path, call.about, call.query | {"page": number, "per_page": PAGE_SIZE}
            )
            page = await (self.read(numbered) if number == 1 else self.read_or_empty(numbered))
            if not (new := [item for item in objects(page) if item["id"] not in seen]):
                return
            seen.update((item["id"], 1) for item in new)
            yield new
            if page.get("pages") == number:
                return
            number = place["number"] = number + 1

    async def transmit(self, call: Call) -> Json:
        values = self.credential.values
        if not (values.app_id + values.auth_token).isascii():
            raise StepFailed(
                ErrorKind.CONFIGURATION,
                f"Credential '{self.credential.id}' has an App ID or a token that is not ASCII.",
            )
        headers = {"App-ID": values.app_id, "Auth-Token": values.auth_token, "Accept": "application/json"}
        request = httpx.Request(
            call.method,
            f"{values.url.rstrip('/').removesuffix('/API')}/API/{call.path}/",
            params=call.query,
            headers=headers | {"Content-Type": "application/json"},
            content=None if call.body is None else jsontext.dumps(call.body),
        )
        answer = await self.core.network.fetch(request, authority=values.ca_certificate)
        if not answer.ok:
            raise await self._failure(call, answer)
        body = {} if answer.status == 204 else await answer.json()
        if not isinstance(body, dict):
            raise Unusable(
                ErrorKind.BAD_RESPONSE,
                f"The answer is not Iconik's. Check the address in credential '{self.credential.id}'.",
            )
        return body

    async def _failure(self, call: Call, answer: Answer) -> SendFailed:
        said = await answer.json()
        errors = await heavy.run(lambda: _errors(said))
        name = self.credential.id
        message = {
            401: f"Iconik did not accept credential '{name}'. Check its App ID, token and roles.",
            403: f"Iconik does not permit {call} for the user of credential '{name}'.",
            404: f"Iconik has no {call.about}.",
        }.get(answer.status, f"Iconik answered {describe_status(answer.status)} to {call}.")
        if errors and answer.status != 404:
            message += f" It said: {hider.head('; '.join(errors), _QUOTED_CHARACTERS).rstrip('.')}."
        details = {"iconik": {"status": answer.status, "errors": errors}}
        return failure_of_status(answer.status, answer.headers, message, details, refusals={429})


class StepApi(Api):
    """The API as a step uses it, with the send ledger behind its writes."""

    def __init__(self, step: RemoteStep, credential: Credential[IconikValues], window: float) -> None:
        super().__init__(step.core, credential, Recovery(step, window))
        self.step = step
        self._under_way = False

    @classmethod
    async def of(cls, step: RemoteStep, settings: IconikSettings) -> Self:
        return cls(step, await step.connection(IconikValues), settings.retry_window)

    async def pace(self) -> None:
        """A step parks only before its first request. That keeps the waits of those under way short."""
        if self._under_way or not self.step.backoff.may_park:
            await super().pace()
            return
        with self.recovery.off_the_clock():
            turn = await self._book(LONGEST_SLEEP_SECONDS)
            if not turn.booked:
                name, pace = self.credential.id, self.credential.values.requests_per_second
                message = (
                    f"Waiting for a turn at Iconik: credential '{name}' allows {pace:g} requests a second."
                )
                await self.step.backoff.stand_by(message, turn.seconds)
            self._under_way = True
            await clock.sleep(turn.seconds)

    async def write(self, name: str, what: str, call: Call, check: str) -> None:
        async def attempt() -> bool:
            await self.transmit(call)
            return True

        await self.recovery.write(name, what, attempt, check=check, before=self.pace)

    async def create(
        self,
        name: str,
        what: str,
        call: Call,
        check: str,
        *,
        needs: str = "",
        then: Callable[[Json], Awaitable[object]] | None = None,
    ) -> str:
        """Returns the new object's id. After an unknown outcome that is a person's answer to `needs`, or "".

        `then` runs as part of the send, so it runs even if the step has been cancelled meanwhile.
        """

        async def attempt() -> str:
            answer = await self.transmit(call)
            if not (created := as_id(answer.get("id"))):
                raise Unusable(ErrorKind.BAD_RESPONSE, f"Iconik accepted {call}, but gave no id.")
            if then:
                await then(answer)
            return created

        created: str = await self.recovery.write(
            name,
            what,
            attempt,
            check=check,
            needs=[needs] if needs else [],
            if_confirmed=lambda values: values.get(needs, ""),
            before=self.pace,
        )
        if needs and not as_id(created):
            raise StepFailed(
                ErrorKind.CONFIGURATION,
                f"The {needs} given with the answer 'applied' is not an Iconik id.",
                maybe_applied=True,
            )
        return as_id(created)

    async def confirm(self, name: str) -> None:
        """Records that a write whose answer was lost has been found in Iconik."""
        key = SendKey(self.step.job_id, self.step.visit, name)
        await self.core.host.database.write_patiently(lambda tx: self.step.ledger.resolve(tx, key, True, {}))

    async def decide(self, name: str, read: Callable[[], Awaitable[T]]) -> T:
        """A read that decides a write, so that a step that is run again decides the same way."""
        if (stored := await self.step.recall(name)) is None:
            await self.step.remember(name, stored := [await read()])
        decided: T = stored[0]
        return decided


def as_id(value: object) -> str:
    """The id in its usual form, or "" if it is none."""
    try:
        return str(UUID(str(value).strip()))
    except ValueError:
        return ""


def objects(page: Json) -> list[Json]:
    listed = page.get("objects") or []
    if not all(isinstance(item, dict) and as_id(item.get("id")) for item in listed):
        raise StepFailed(ErrorKind.BAD_RESPONSE, "Iconik sent a list whose entries have no id.")
    return list(listed)


def _errors(body: Any) -> list[str]:
    """Iconik sends a list of sentences, or a sentence or a list for each field."""
    errors = body.get("errors") if isinstance(body, dict) else None
    if isinstance(errors, dict):
        errors = [f"{name}: {_text(fault)}" for name, fault in islice(errors.items(), 20)]
    return (
        [hider.head(_text(each), _QUOTED_CHARACTERS) for each in errors[:20]]
        if isinstance(errors, list)
        else []
    )


def _text(fault: Any) -> str:
    if isinstance(fault, list):
        return " ".join(map(_text, fault[:20]))
    return fault if isinstance(fault, str) else jsontext.dumps(fault)
