"""The executor's tables. Columns that hold users' data hold it as JSON text."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, MetaData, Table, Text, text

from relay.shared.ledger import ledger_tables
from relay.shared.presence import presence_table

metadata = MetaData()
# Compared byte by byte, whatever the database's locale.
_Id = Text().with_variant(Text(collation="C"), "postgresql")


def _key(name: str, type_: Any = _Id) -> Column[Any]:
    return Column(name, type_, primary_key=True, autoincrement=False)


def _required(name: str, type_: Any = Text) -> Column[Any]:
    return Column(name, type_, nullable=False)


def _partial(name: str, *columns: str, where: str) -> Index:
    """The migration makes it partial on PostgreSQL too. Saying so here would load that dialect on SQLite."""
    return Index(name, *columns, sqlite_where=text(where))


executors = presence_table("executors", metadata)
ledger = ledger_tables("executor", metadata)

node_values = Table("node_values", metadata, _key("name"), _required("value"))

# A workflow file, once, however many versions, tests and jobs use it.
definitions = Table(
    "definitions",
    metadata,
    _key("digest"),
    _required("source"),
    # Null if it had blocking problems.
    Column("document", Text),
    _required("stored_at", Double),
    # The job format of the release that found it valid. Null is 1.
    Column("format", Integer),
)

workflows = Table(
    "workflows",
    metadata,
    _key("id"),
    _required("enabled", Boolean),
    Column("enabled_at", Double),
    _required("version", Integer),
    _required("updated_at", Double),
    # The newest valid version, which is the one that runs.
    Column("valid_version", Integer),
    Column("definition", Text),
    Column("job_cap", Integer),
)

versions = Table(
    "workflow_versions",
    metadata,
    _key("workflow"),
    _key("version", Integer),
    _required("definition"),
    _required("valid", Boolean),
    _required("author"),
    _required("saved_at", Double),
)

jobs = Table(
    "jobs",
    metadata,
    _key("id"),
    _required("workflow", _Id),
    _required("version", Integer),
    Column("definition", Text),
    # Each block's definition when the job was accepted.
    Column("blocks", Text),
    _required("mode"),
    _required("status"),
    _required("reason"),
    _required("message"),
    Column("file_name", Text),
    # file_name as searches compare it.
    Column("file_key", Text),
    Column("parent_id", _Id),
    # Set while that step of the parent waits for it.
    Column("parent_visit", Integer),
    _required("depth", Integer),
    _required("created_at", Double),
    Column("started_at", Double),
    Column("ended_at", Double),
    Column("owner", Text),
    # Rises with each new owner, and guards every commit.
    _required("claim", Integer),
    # When it was given to the dispatcher, while it waits there.
    Column("submitted_at", Double),
    Column("wake_at", Double),
    # Rises with each wake-up or cancel, so that a commit can tell that it has missed one.
    _required("signals", Integer),
    _required("cancelled", Boolean),
    Column("cancelled_visits", Text),
    # It needs one of its workflow's `concurrent_jobs` to run.
    _required("capped", Boolean),
    Column("state", Text),
    Column("outputs", Text),
    # True while only a person may let it go on, since it may have run after a backup was made. Else null.
    Column("held", Boolean),
    # The job format of the newest release that has run it. Null is 1.
    Column("format", Integer),
    _partial("jobs_held", "id", where="held IS NOT NULL"),
    Index("jobs_by_workflow", "workflow", "status", "id"),
    Index("jobs_by_status", "status", "id"),
    # A search for part of a name must read them all, so this holds every column that it may filter by.
    _partial("jobs_by_file", "id", "file_key", "workflow", "status", "mode", where="file_key IS NOT NULL"),
    _partial("jobs_by_parent", "parent_id", where="parent_id IS NOT NULL"),
    _partial("jobs_by_owner", "owner", where="owner IS NOT NULL"),
    _partial("jobs_by_alarm", "wake_at", where="wake_at IS NOT NULL"),
    _partial("jobs_submitted", "submitted_at", where="submitted_at IS NOT NULL"),
    _partial("jobs_not_production", "id", where="mode <> 'production'"),
)

history = Table(
    "history",
    metadata,
    _key("job_id"),
    _key("visit", Integer),
    _required("slug"),
    _required("type"),
    _required("position"),
    _required("status"),
    _required("started_at", Double),
    Column("ended_at", Double),
    # The rest of the entry, as one object.
    _required("notes"),
    Column("settings", Text),
    Column("outputs", Text),
    sqlite_with_rowid=False,
)

event_keys = Table(
    "event_keys",
    metadata,
    _key("digest"),
    _required("job_id"),
    _required("expires_at", Double),
    Index("event_keys_by_expiry", "expires_at"),
    sqlite_with_rowid=False,
)

# Who holds, and who is in line for, a pool, a workflow's cap or a seat.
slots = Table(
    "slots",
    metadata,
    _key("job_id"),
    _key("visit", Integer),
    _key("line"),
    _required("held", Boolean),
    _required("since", Double),
    Index("slots_in_line", "line", "held", "since"),
)

# What connectors must still hear about a job. A newer note replaces an older one.
outbox = Table("outbox", metadata, _key("job_id"), _required("note"), _required("sender"))

# The executors that have started and have not begun to drain. One that is here and not alive has died.
undrained = Table("undrained", metadata, _key("executor"))

# The deaths of processes that were running a job, since that job last got further.
deaths = Table(
    "deaths",
    metadata,
    _key("job_id"),
    _key("process"),
    # The steps that the job was at, at this death and all before it.
    _required("steps"),
    # When the job had begun the last of those steps.
    _required("began_at", Double),
)

own_outputs = Table(
    "own_outputs",
    metadata,
    # Of the workflow, and the file's path, size and modification time.
    _key("digest"),
    _required("written_at", Double),
    Index("own_outputs_by_age", "written_at"),
)

tests = Table(
    "tests",
    metadata,
    _key("id"),
    _required("workflow"),
    _required("trigger"),
    _required("definition"),
    _required("rehearse", Boolean),
    _required("forced"),
    _required("state"),
    Column("job_id", Text),
    _required("expires_at", Double),
    Index("tests_by_state", "state"),
)

attention = Table(
    "attention",
    metadata,
    _key("id"),
    _required("source"),
    _required("kind"),
    _required("message"),
    _required("advice"),
    _required("workflow"),
    _required("job_id"),
    _required("visit", Integer),
    _required("step"),
    _required("since", Double),
    _required("facts"),
    # Decided or dismissed: kept so that it is not raised again.
    _required("closed", Boolean),
    Index("attention_by_source", "source"),
    Index("attention_by_job", "job_id"),
)

news = Table(
    "news",
    metadata,
    Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    _required("kind"),
    _required("message"),
    _required("workflow"),
    _required("job_id"),
    _required("at", Double),
    sqlite_autoincrement=True,
)

collections = Table("collections", metadata, _key("name"), _required("fields"))

records = Table(
    "records",
    metadata,
    _key("collection"),
    _key("id"),
    _required("data"),
    _required("created", _Id),
    Index("records_in_order", "collection", "created"),
)

# One row for each value of each record: finds records by value, and keeps unique fields unique.
record_values = Table(
    "record_values",
    metadata,
    _key("collection"),
    _key("record_id"),
    _key("field"),
    _required("digest"),
    Index("record_values_by_value", "collection", "field", "digest"),
)
