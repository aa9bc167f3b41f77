"""What folders, clocks and polls remember."""

from sqlalchemy import Column, LargeBinary, MetaData, Table, Text

metadata = MetaData()

watched_files = Table(
    "watched_files",
    metadata,
    Column("workflow", Text, primary_key=True),
    # A path can be longer than PostgreSQL will index.
    Column("path_hash", LargeBinary, primary_key=True),
    Column("path", LargeBinary, nullable=False),
    Column("record", LargeBinary, nullable=False),
)

source_notes = Table(
    "source_notes",
    metadata,
    Column("workflow", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value_json", Text, nullable=False),
)
