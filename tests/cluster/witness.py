"""Triggers, put into the test's database, that note who took and who changed what.

They know a pod by its connections' application name, so they do not rest on Relay's own checks.
"""

import asyncio
import time

import psycopg

from tests.harness import eventually

_INSTALL = """
CREATE SCHEMA witness;
CREATE TABLE witness.holders (thing text PRIMARY KEY, pod text);
CREATE TABLE witness.changes (thing text, what text, pod text, at float8);
CREATE INDEX ON witness.changes (thing, at);
CREATE INDEX ON witness.changes (what, pod);

CREATE FUNCTION witness.note(thing text, what text) RETURNS void LANGUAGE sql AS $$
    INSERT INTO witness.changes
    VALUES (thing, what, current_setting('application_name'), extract(epoch FROM clock_timestamp()));
    INSERT INTO witness.holders SELECT thing, current_setting('application_name') WHERE what = 'took'
    ON CONFLICT (thing) DO UPDATE SET pod = excluded.pod;
$$;

CREATE FUNCTION witness.job() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.ended_at IS NOT NULL THEN
        PERFORM witness.note(NEW.id, 'trespassed');
    ELSIF NEW.claim > OLD.claim THEN
        PERFORM witness.note(NEW.id, 'took');
    ELSIF (NEW.state, NEW.ended_at) IS DISTINCT FROM (OLD.state, OLD.ended_at) AND (
        OLD.owner IS NULL
        OR current_setting('application_name') <> (SELECT pod FROM witness.holders WHERE thing = NEW.id)
    ) THEN
        PERFORM witness.note(NEW.id, 'trespassed');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER witness AFTER UPDATE ON jobs FOR EACH ROW EXECUTE FUNCTION witness.job();

CREATE FUNCTION witness.lease() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.owner IS DISTINCT FROM OLD.owner THEN PERFORM witness.note(NEW.name, 'took'); END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER witness AFTER INSERT OR UPDATE ON trigger_leases FOR EACH ROW EXECUTE FUNCTION witness.lease();

CREATE FUNCTION witness.send() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM witness.note(NEW.job_id, 'sent');
    RETURN NULL;
END $$;
CREATE TRIGGER witness AFTER INSERT ON connectors_sends FOR EACH ROW EXECUTE FUNCTION witness.send();

CREATE FUNCTION witness.process() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM witness.note(NEW.id, 'began');
    RETURN NULL;
END $$;
CREATE TRIGGER witness AFTER INSERT ON executors FOR EACH ROW EXECUTE FUNCTION witness.process();
CREATE TRIGGER witness AFTER INSERT ON connectors_replicas FOR EACH ROW EXECUTE FUNCTION witness.process();
CREATE TRIGGER witness AFTER INSERT ON trigger_replicas FOR EACH ROW EXECUTE FUNCTION witness.process();
"""
# A pod that was killed keeps its name, so this is the id of its latest process.
_PROCESS = """(
    SELECT thing FROM witness.changes WHERE pod = %(pod)s AND at < %(at)s AND what = 'began'
    ORDER BY at DESC LIMIT 1
)"""


class Witness:
    def __init__(self, database_url):
        self._url = database_url

    async def install(self):
        await self.query(_INSTALL)

    async def held_by(self, pod, at=None):
        """The jobs and triggers that the pod owns."""
        return await self._column(
            f"SELECT id FROM jobs WHERE owner = {_PROCESS} "
            f"UNION SELECT name FROM trigger_leases WHERE owner = {_PROCESS}",
            pod,
            at,
        )

    async def sends_of(self, pod, at=None):
        """The job of each send that the pod has under way."""
        sends = "SELECT * FROM connectors_sends UNION ALL SELECT * FROM executor_sends"
        return await self._column(
            f"SELECT job_id FROM ({sends}) sends WHERE state = 'sending' AND sender = {_PROCESS}", pod, at
        )

    async def taken_after(self, things, moment):
        """For each of the things that has been taken since, the seconds until that happened."""
        rows = await self.query(
            "SELECT thing, min(at) - %(at)s FROM witness.changes "
            "WHERE thing = ANY(%(things)s) AND what = 'took' AND at > %(at)s GROUP BY thing",
            {"things": list(things), "at": moment},
        )
        return dict(rows)

    async def trespasses(self):
        """Commits that changed an ended job, or moved a job on and did not come from its owner."""
        return await self.query("SELECT thing, pod FROM witness.changes WHERE what = 'trespassed'")

    async def work_done(self):
        """For each pod, how many times it has claimed a job or sent a write."""
        done = "SELECT pod, count(*) FROM witness.changes JOIN jobs ON id = thing GROUP BY pod"
        return dict(await self.query(done))

    async def query(self, statement, values=None):
        """Sits out a database that is restarting."""

        def ask():
            try:
                with psycopg.connect(self._url, autocommit=True) as connection:
                    cursor = connection.execute(statement, values)
                    return [cursor.fetchall() if cursor.description else []]
            except psycopg.OperationalError:
                return None

        return (await eventually(lambda: asyncio.to_thread(ask), 120))[0]

    async def _column(self, statement, pod, at):
        return [row[0] for row in await self.query(statement, {"pod": pod.name, "at": at or time.time()})]
