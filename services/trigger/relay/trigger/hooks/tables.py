from sqlalchemy import Boolean, Column, Double, Integer, MetaData, Table, Text

metadata = MetaData()

requests = Table(
    "webhook_requests",
    metadata,
    Column("workflow", Text, primary_key=True),
    Column("slug", Text, primary_key=True),
    # Given by the gateway, so a request that it delivers again stays one row.
    Column("id", Text, primary_key=True),
    Column("at", Double, nullable=False),
    Column("method", Text, nullable=False),
    Column("path", Text, nullable=False),
    Column("status", Integer, nullable=False),
    Column("cause", Text, nullable=False),
    Column("job_id", Text, nullable=False),
    # For a test: JSON, with null for each value that was left out.
    Column("headers", Text, nullable=False),
)

iconik_jobs = Table(
    "iconik_job_definitions",
    metadata,
    Column("job_type", Text, primary_key=True),
    Column("name", Text, nullable=False),
    # Separated by spaces.
    Column("contexts", Text, nullable=False),
    Column("secret_credential", Text, nullable=False),
    Column("enabled", Boolean, nullable=False),
    Column("workflow", Text, nullable=False),
    Column("iconik_credential", Text, nullable=False),
)
