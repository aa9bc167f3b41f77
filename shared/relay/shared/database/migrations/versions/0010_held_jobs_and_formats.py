import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

# Executors of job format 1 claim whatever they are handed, and fail what they cannot read. So the database
# turns their claim into nothing, and passes the job to a queue that only later executors read.
# That goes for a job that reads records too, since they would take an encrypted value for the value itself.
_PASS_ON = """
CREATE FUNCTION pass_job_to_newer_executor() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.format IS NULL AND NOT EXISTS (
        SELECT FROM definitions
        WHERE (format IS NOT NULL OR document ~ '"record[.](?!create)') AND digest = ANY (
            ARRAY(SELECT value FROM json_each_text(OLD.blocks::json)) || OLD.definition
        )
    ) THEN
        RETURN NEW;
    END IF;
    UPDATE jobs SET
        status = CASE WHEN state IS NULL THEN 'queued' ELSE 'waiting' END,
        reason = 'upgrade',
        message = 'Waiting for an executor of a newer release. Finish upgrading Relay.'
    WHERE id = OLD.id;
    INSERT INTO pgqueuer (priority, entrypoint, payload, status)
    VALUES (1, 'relay_job_2', convert_to(OLD.id, 'UTF8'), 'queued');
    RETURN NULL;
END $$
"""
_ON_CLAIM = """
CREATE TRIGGER jobs_claimed_by_format_1 BEFORE UPDATE OF claim ON jobs FOR EACH ROW
WHEN (NEW.claim > OLD.claim AND current_setting('relay.checks_job_format', true) IS NULL)
EXECUTE FUNCTION pass_job_to_newer_executor()
"""


def upgrade() -> None:
    op.add_column("jobs", sa.Column("held", sa.Boolean(), nullable=True))
    op.add_column("jobs", sa.Column("format", sa.Integer(), nullable=True))
    op.add_column("definitions", sa.Column("format", sa.Integer(), nullable=True))
    held = sa.text("held IS NOT NULL")
    op.create_index("jobs_held", "jobs", ["id"], sqlite_where=held, postgresql_where=held)
    if op.get_bind().dialect.name == "postgresql":
        op.get_bind().exec_driver_sql(_PASS_ON)
        op.get_bind().exec_driver_sql(_ON_CLAIM)
