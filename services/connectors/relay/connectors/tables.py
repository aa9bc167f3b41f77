from sqlalchemy import Column, Double, MetaData, Table, Text

from relay.shared.ledger import ledger_tables
from relay.shared.presence import presence_table

metadata = MetaData()
replicas = presence_table("connectors_replicas", metadata)
ledger = ledger_tables("connectors", metadata)

credentials = Table(
    "credentials",
    metadata,
    Column("id", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("name", Text, nullable=False),
    # All its values, encrypted: addresses and account names too.
    Column("sealed", Text, nullable=False),
    # New with each change of the values.
    Column("revision", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("state_message", Text, nullable=False),
    Column("updated_at", Double, nullable=False),
    Column("verified_at", Double),
)
