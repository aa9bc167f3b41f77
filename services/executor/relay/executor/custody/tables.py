from sqlalchemy import BigInteger, Column, Double, Index, MetaData, Table, Text

metadata = MetaData()

custody = Table(
    "custody",
    metadata,
    # A digest of the step run and the entry, so that a step that is run again adds nothing.
    Column("id", Text, primary_key=True),
    Column("at", Double, nullable=False),
    Column("action", Text, nullable=False),
    # Paths are JSON text.
    Column("source", Text, nullable=False),
    Column("destination", Text, nullable=False),
    # A digest of the destination, as a path can be too long for an index.
    Column("place", Text, nullable=False),
    # The names at both ends, folded for searching.
    Column("names", Text, nullable=False),
    Column("algorithm", Text, nullable=False),
    Column("checksum", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("job_id", Text, nullable=False),
    Column("workflow", Text, nullable=False),
    # An upload's credential, and the server's own mark of the content. Null if an older release wrote it.
    Column("credential", Text),
    Column("version", Text),
    Index("custody_by_time", "at", "id"),
    Index("custody_by_checksum", "checksum"),
    Index("custody_by_place", "place"),
)
