"""Iconik Jobs: the menu entries that administrators define, and whether a click on one could run."""

import asyncio
import re
from contextlib import suppress
from typing import Any, NamedTuple

from sqlalchemy import delete, select

from relay.api.v1 import (
    credentials_pb2,
    credentials_pb2_grpc,
    hooks_pb2,
    iconik_pb2,
    iconik_pb2_grpc,
    intake_pb2,
)
from relay.shared import jsontext
from relay.shared.database import upsert
from relay.shared.errors import Invalid, NotFound, NotNow
from relay.shared.jsontext import printable
from relay.trigger.core import Core
from relay.trigger.hooks.addresses import ICONIK_JOB, click_url
from relay.trigger.hooks.callers import KIND, SECRET_HEADER, Secrets
from relay.trigger.hooks.tables import iconik_jobs

_CONTEXTS = ("ASSET", "BULK")
_JOB_TYPE = re.compile(r"[a-z0-9][a-z0-9_-]{0,49}")
_LONGEST_NAME = 200
_CATCH_UP_SECONDS = 2


class Obstacle(NamedTuple):
    """Why a click cannot run: the failed job's reason, and a sentence."""

    reason: str
    message: str


class IconikJobs:
    def __init__(self, core: Core, secrets: Secrets) -> None:
        self._core = core
        self._secrets = secrets
        self._database = core.host.database
        self._credentials = credentials_pb2_grpc.CredentialServiceStub(core.host.channel("connectors"))
        self.iconik = iconik_pb2_grpc.IconikServiceStub(core.host.channel("connectors"))

    async def find(self, job_type: str) -> hooks_pb2.IconikJob | None:
        query = select(iconik_jobs).where(iconik_jobs.c.job_type == printable(job_type))
        row = await self._database.read(lambda tx: tx.execute(query).first())
        return _job(row) if row else None

    async def listed(self) -> list[hooks_pb2.IconikJob]:
        await self._core.intake.refresh()
        query = select(iconik_jobs).order_by(iconik_jobs.c.job_type)
        rows = await self._database.read(lambda tx: tx.execute(query).all())
        return [self._described(_job(row)) for row in rows]

    async def save(self, job: hooks_pb2.IconikJob, secret: str) -> hooks_pb2.IconikJob:
        row = _checked_row(job)
        if job.iconik_credential:
            await self._require_credential(job.iconik_credential, "iconik", "Iconik credential")
        if not job.secret_credential and (before := await self.find(job.job_type)):
            row["secret_credential"] = before.secret_credential
        if secret:
            row["secret_credential"] = row["secret_credential"] or f"iconik-{job.job_type}"
            await self._store_secret(row["secret_credential"], secret)
        elif not row["secret_credential"]:
            raise Invalid("An Iconik Job needs a secret. Give one, or name a webhook secret.")
        await self._require_credential(row["secret_credential"], KIND, "webhook secret", secret)
        await self._database.write(lambda tx: upsert(tx, iconik_jobs, row))
        await self._core.intake.refresh()
        return self._described(await self._existing(job.job_type))

    async def delete(self, job_type: str) -> None:
        await self._existing(job_type)
        removal = delete(iconik_jobs).where(iconik_jobs.c.job_type == job_type)
        await self._database.write(lambda tx: tx.execute(removal).close())

    async def register(self, job_type: str) -> list[str]:
        job = await self._existing(job_type)
        await self._core.intake.refresh()
        await self._secrets.loaded()
        if not (credential := self.iconik_credential(job)):
            raise NotNow(
                f"'{job.name}' has no Iconik credential to register with. "
                "Name one, or give its workflow an Iconik connection."
            )
        if problem := self._secrets.problem(job.secret_credential):
            raise NotNow(problem)
        request = iconik_pb2.RegisterCustomActionsRequest(
            credential=credential,
            title=job.name,
            url=click_url(self._core.host.config, job_type),
            contexts=job.contexts,
            headers={SECRET_HEADER: self._secrets.values(job.secret_credential)["secret"]},
        )
        return list((await self.iconik.RegisterCustomActions(request, timeout=240)).action_ids)

    def iconik_credential(self, job: hooks_pb2.IconikJob) -> str:
        triggers = [*self.tests_waiting(job), *self.saved_triggers(job)]
        return job.iconik_credential or next((each.connections.get("iconik", "") for each in triggers), "")

    def saved_triggers(self, job: hooks_pb2.IconikJob) -> list[intake_pb2.ArmedTrigger]:
        workflow = self._core.intake.workflows.get(job.workflow)
        return [each for each in workflow.triggers if each.type == ICONIK_JOB] if workflow else []

    def tests_waiting(self, job: hooks_pb2.IconikJob) -> list[intake_pb2.ArmedTrigger]:
        armed = self._core.intake.armed
        return [
            each
            for each in armed
            if (each.workflow, each.type) == (job.workflow, ICONIK_JOB) and each.test_id
        ]

    def own_obstacle(self, job: hooks_pb2.IconikJob, context: str | None = None) -> Obstacle | None:
        if not job.enabled:
            return Obstacle("iconik_job_off", f"The Iconik Job '{job.name}' is switched off.")
        if context is not None and context not in job.contexts:
            served, came = " and ".join(job.contexts), context[:40] or "no context"
            return Obstacle("wrong_context", f"The Iconik Job '{job.name}' serves {served}, not {came}.")
        if not job.workflow:
            return Obstacle("no_workflow", f"The Iconik Job '{job.name}' has no workflow.")
        return None

    def workflow_obstacle(self, job: hooks_pb2.IconikJob) -> Obstacle | None:
        title = f"The workflow '{job.workflow}' of the Iconik Job '{job.name}'"
        if not (workflow := self._core.intake.workflows.get(job.workflow)):
            return Obstacle("no_workflow", f"{title} does not exist.")
        if not workflow.valid:
            return Obstacle("workflow_invalid", f"{title} has problems that block it.")
        if not workflow.enabled:
            return Obstacle("workflow_disabled", f"{title} is disabled.")
        types = [each.type for each in workflow.triggers]
        if types.count(ICONIK_JOB) != 1 or "trigger.start" in types:
            rule = f"must have exactly one {ICONIK_JOB} and no trigger.start"
            return Obstacle("workflow_not_eligible", f"{title} is not eligible: it {rule}.")
        return None

    def _described(self, job: hooks_pb2.IconikJob) -> hooks_pb2.IconikJob:
        job.url = click_url(self._core.host.config, job.job_type)
        obstacle = self.own_obstacle(job) or self.workflow_obstacle(job)
        knows_secrets = self._core.credentials.loaded.is_set()
        missing_secret = self._secrets.problem(job.secret_credential) if knows_secrets else ""
        job.problem = missing_secret or (obstacle.message if obstacle else "")
        return job

    async def _existing(self, job_type: str) -> hooks_pb2.IconikJob:
        if not (job := await self.find(job_type)):
            raise NotFound(f"There is no Iconik Job with the key '{job_type}'.")
        return job

    async def _store_secret(self, credential_id: str, secret: str) -> None:
        values = jsontext.dumps({"secret": secret})
        await self._credentials.SetCredential(
            credentials_pb2.SetCredentialRequest(id=credential_id, kind=KIND, values_json=values)
        )

    async def _require_credential(self, credential_id: str, kind: str, title: str, secret: str = "") -> None:
        """One that was stored a moment ago may still be on its way to this replica."""
        await self._secrets.loaded()
        with suppress(TimeoutError):
            async with asyncio.timeout(_CATCH_UP_SECONDS):
                while True:
                    found = self._core.credentials.by_id.get(credential_id)
                    if found and (not secret or found.values.get("secret") == secret.strip()):
                        break
                    await asyncio.sleep(0.02)
        if not found or found.kind != kind:
            raise Invalid(f"There is no {title} '{credential_id}'. Add it under Settings, Credentials.")


def _checked_row(job: hooks_pb2.IconikJob) -> dict[str, Any]:
    if not _JOB_TYPE.fullmatch(job.job_type):
        raise Invalid("A job type key is up to 50 lower-case letters, digits, '-' and '_', such as 'export'.")
    name = job.name.strip()
    if not 0 < len(name) <= _LONGEST_NAME:
        raise Invalid(f"An Iconik Job needs a name of up to {_LONGEST_NAME} characters.")
    contexts = {each.strip().upper() for each in job.contexts}
    if not contexts or not contexts.issubset(_CONTEXTS):
        raise Invalid("An Iconik Job serves the context ASSET, BULK or both.")
    return {
        "job_type": job.job_type,
        "name": printable(name),
        "contexts": " ".join(sorted(contexts)),
        "secret_credential": job.secret_credential,
        "enabled": job.enabled,
        "workflow": printable(job.workflow.strip()),
        "iconik_credential": job.iconik_credential,
    }


def _job(row: Any) -> hooks_pb2.IconikJob:
    return hooks_pb2.IconikJob(**row._asdict() | {"contexts": row.contexts.split()})
