from sqlalchemy import Boolean, Column, Double, Integer, MetaData, Table, Text

metadata = MetaData()

# For each credential: as of `at`, the requests let through so far use up the next `backlog` seconds.
pace = Table(
    "iconik_pace",
    metadata,
    Column("credential", Text, primary_key=True),
    Column("backlog", Double, nullable=False),
    Column("at", Double, nullable=False),
)

# One row for each run of iconik.report_job.
reports = Table(
    "iconik_reports",
    metadata,
    Column("job_id", Text, primary_key=True),
    Column("visit", Integer, primary_key=True, autoincrement=False),
    Column("workflow", Text, nullable=False),
    Column("credential", Text, nullable=False),
    Column("iconik_job", Text),
    Column("claim", Integer, nullable=False),
    Column("ended", Boolean, nullable=False, default=False),
    # The change that Iconik has yet to hear of, as JSON.
    Column("change", Text),
    Column("due_at", Double, index=True),
    Column("sender", Text),
    # A change has left with no answer.
    Column("in_doubt", Boolean, nullable=False, default=False),
    Column("failures", Integer, nullable=False, default=0),
    Column("failing_since", Double),
    Column("problem", Text),
)
