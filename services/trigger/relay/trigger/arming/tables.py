from sqlalchemy import Boolean, Column, Double, Integer, MetaData, Table, Text

from relay.shared.presence import presence_table

metadata = MetaData()

replicas = presence_table("trigger_replicas", metadata)

leases = Table(
    "trigger_leases",
    metadata,
    # See `armed.name_of`.
    Column("name", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    # For `relay up`: its machine and data folder, which only one process can hold.
    Column("home", Text, nullable=False),
    # The settings that the state is about.
    Column("fingerprint", Text, nullable=False, default=""),
    Column("state", Text, nullable=False, default=""),
    Column("message", Text, nullable=False, default=""),
    Column("since", Double),
    Column("next_run_at", Double),
    Column("missed", Integer, nullable=False, default=0),
    # Whether the latest news of it is that it went down.
    Column("down", Boolean, nullable=False, default=False),
)
