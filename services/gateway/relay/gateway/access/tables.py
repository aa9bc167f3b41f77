from sqlalchemy import Column, Double, Integer, MetaData, Table, Text

metadata = MetaData()

users = Table(
    "users",
    metadata,
    # The name in one spelling, so that "Ana" and "ana" are one person.
    Column("key", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Integer, nullable=False),
    Column("password_hash", Text, nullable=False),
    Column("created_at", Double, nullable=False),
)

# Sessions, tokens and set-up codes are long and random, so a plain SHA-256 digest keeps them safe.
sessions = Table(
    "browser_sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("user_key", Text, nullable=False),
    Column("expires_at", Double, nullable=False),
)

tokens = Table(
    "api_tokens",
    metadata,
    Column("id", Text, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False, unique=True),
    Column("role", Integer, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("created_at", Double, nullable=False),
)

setup_codes = Table("setup_codes", metadata, Column("digest", Text, primary_key=True))

attempts = Table(
    "password_attempts",
    metadata,
    Column("id", Text, primary_key=True),
    # A digest, since people do type their password into the name field.
    Column("name_digest", Text, nullable=False),
    Column("address", Text, nullable=False),
    Column("at", Double, nullable=False),
)

audit = Table(
    "audit_log",
    metadata,
    Column("id", Text, primary_key=True),
    Column("at", Double, nullable=False),
    Column("who", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("result", Text, nullable=False),
)
