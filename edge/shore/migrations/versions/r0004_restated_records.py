"""Let shore restate a Vessel record, and note the intervals that release 0.1.0 may delete during a rollback."""

from alembic import op
from sqlalchemy import BigInteger, Column, Text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("vessel_records", Column("restated_from_s", BigInteger))
    op.create_table(
        "fuel_stand_ins",
        Column("vessel", Text, primary_key=True),
        Column("start_s", BigInteger, primary_key=True, autoincrement=False),
        Column("engine", Text, primary_key=True),
        Column("digest", BigInteger, primary_key=True, autoincrement=False),
        Column("end_s", BigInteger),
        Column("engines_id", Text),
        sqlite_with_rowid=False,
    )
