from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, MetaData, Table, Text, UniqueConstraint

metadata = MetaData()

# Each row counts against its credential's cap, from before a sign-in is sent until it is signed out.
seats = Table(
    "catdv_seats",
    metadata,
    Column("id", Text, primary_key=True),
    Column("credential", Text, nullable=False),
    # A job's id, or an errand's. NULL once the seat has been given back and is to be signed out.
    Column("holder", Text),
    Column("job_id", Text),
    Column("claim", Integer, nullable=False),
    # For an errand: the replica that runs it. Unlike a job, it does not go on elsewhere.
    Column("errand_of", Text),
    Column("state", Text, nullable=False),
    # The replica that is signing it in or out, and which of its tasks did so last.
    Column("worker", Text),
    Column("ticket", Text),
    # The address and cookies, encrypted: a sign-out must work after the credential is changed or deleted.
    Column("sealed", Text),
    Column("since", Double, nullable=False),
    Column("used_at", Double, nullable=False),
    Column("session_timeout", Double, nullable=False),
    Column("failed_sign_outs", Integer, nullable=False),
    Column("stuck_since", Double),
    Column("next_try_at", Double, nullable=False),
    UniqueConstraint("holder", "credential", name="catdv_seats_holder"),
)

# Who may not send another sign-in, because one was refused or never answered.
bars = Table(
    "catdv_bars",
    metadata,
    Column("who", Text, primary_key=True),
    Column("credential", Text, primary_key=True),
    Column("revision", Text, nullable=False),
    Column("claim", Integer, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("since", Double, nullable=False),
)

# The addresses that have answered as CatDV, by digest.
servers = Table(
    "catdv_servers",
    metadata,
    Column("digest", Text, primary_key=True),
    # Whether a session keeps its id when it signs in. NULL until one has.
    Column("keeps_id", Boolean),
)

# The clips whose markers a step is rewriting.
clip_locks = Table(
    "catdv_clip_locks",
    metadata,
    Column("server", Text, primary_key=True),
    Column("clip_id", BigInteger, primary_key=True, autoincrement=False),
    Column("worker", Text, nullable=False),
    Column("ticket", Text, nullable=False),
)

field_lists = Table(
    "catdv_field_lists",
    metadata,
    Column("credential", Text, primary_key=True),
    Column("revision", Text, nullable=False),
    Column("fields_json", Text, nullable=False),
    Column("fetched_at", Double, nullable=False),
)
