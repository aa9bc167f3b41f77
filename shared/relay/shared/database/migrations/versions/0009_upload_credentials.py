import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("custody", sa.Column("credential", sa.Text(), nullable=True))
    op.add_column("custody", sa.Column("version", sa.Text(), nullable=True))
