"""Keep the records of later versions."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Text, text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "newer_records",
        Column("vessel", Text, primary_key=True),
        Column("start_s", BigInteger, primary_key=True, autoincrement=False),
        Column("digest", Text, primary_key=True),
        Column("end_s", BigInteger),
        Column("fields", Text),
        Column("replay", Boolean),
        Column("left_out", Text),
        Column("vocabulary", Text),
    )
    is_unread = text("left_out IS NULL")
    op.create_index(
        "newer_records_unread",
        "newer_records",
        ["vessel", "start_s"],
        sqlite_where=is_unread,
        postgresql_where=is_unread,
    )
