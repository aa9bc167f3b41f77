import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "undrained", sa.Column("executor", _Id, nullable=False), sa.PrimaryKeyConstraint("executor")
    )
    op.create_table(
        "deaths",
        sa.Column("job_id", _Id, nullable=False),
        sa.Column("process", _Id, nullable=False),
        sa.Column("steps", sa.Text(), nullable=False),
        sa.Column("began_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("job_id", "process"),
    )
