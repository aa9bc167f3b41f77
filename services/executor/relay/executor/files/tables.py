from sqlalchemy import Column, Integer, MetaData, Table, Text

metadata = MetaData()

# The sources that a step may have set aside. A row lasts from before the first rename until none is aside.
asides = Table(
    "asides",
    metadata,
    Column("id", Text, primary_key=True),
    Column("job_id", Text, nullable=False),
    Column("workflow", Text, nullable=False),
    Column("visit", Integer, nullable=False),
    # The executor.
    Column("owner", Text, nullable=False),
    # JSON text: where their volume is mounted, and the list of their own paths.
    Column("mount_point", Text, nullable=False),
    Column("paths", Text, nullable=False),
)
