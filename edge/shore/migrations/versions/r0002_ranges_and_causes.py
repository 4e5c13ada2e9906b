"""Give fuel its range and cause, and minutes and trips the time that went unseen."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name in ("fuel_low_kg", "fuel_high_kg", "metered_kg"):
        op.add_column("fuel", Column(name, Double))
    op.add_column("fuel", Column("cause", Text))
    op.add_column("minutes", Column("running_unknown_s", JSON))
    op.add_column("minutes", Column("assist_unknown_s", BigInteger))
    op.add_column("trips", Column("ended_in_gap", Boolean))
    op.add_column("trips", Column("assist_unknown_s", BigInteger))
    op.add_column("trips", Column("started_in_gap", Boolean))
    op.add_column("trips", Column("may_hide_berth", Boolean))
