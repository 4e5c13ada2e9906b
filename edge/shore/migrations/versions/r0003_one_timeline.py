"""Give each engine one timeline, and keep records with false dates out of it.

The fuel that is already stored is settled when the database is next opened, a part at a time.
"""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Text, text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("vessel_records", Column("setups", JSON))
    op.add_column("fuel", Column("derived", Text))
    _index_some("fuel", "derived", "derived <> ''", "end_s")
    _index_some("fuel", "unsettled", "derived IS NULL", "start_s")
    for table in ("trips", "alerts"):
        op.add_column(table, Column("ended_ashore", Boolean))
        _index_some(table, "ended_ashore", "ended_ashore", "end_s")
    op.create_table(
        "overlapped_fuel",
        Column("vessel", Text, primary_key=True),
        Column("start_s", BigInteger, primary_key=True, autoincrement=False),
        Column("engine", Text, primary_key=True),
        Column("digest", BigInteger, primary_key=True, autoincrement=False),
        Column("end_s", BigInteger),
        *(Column(name, Text) for name in ("kind", "activity", "engines_id", "cause")),
        *(
            Column(name, Double)
            for name in ("fuel_kg", "fuel_l", "co2_kg", "fuel_low_kg", "fuel_high_kg", "metered_kg")
        ),
        *(Column(name, JSON) for name in ("notes", "totalisers_kg")),
        Column("replay", Boolean),
        sqlite_with_rowid=False,
    )
    _index_some("overlapped_fuel", "long", "(end_s IS NULL OR end_s - start_s > 300)", "end_s")
    op.create_table(
        "held_records",
        Column("vessel", Text, primary_key=True),
        Column("start_s", BigInteger, primary_key=True, autoincrement=False),
        Column("digest", Text, primary_key=True),
        *(Column(name, BigInteger) for name in ("end_s", "held_s", "correction")),
        *(Column(name, Text) for name in ("home", "fields")),
        Column("replay", Boolean),
    )
    _index_some("held_records", "refused", "correction IS NULL", "held_s")
    op.create_table(
        "corrections",
        Column("vessel", Text, primary_key=True),
        Column("number", BigInteger, primary_key=True, autoincrement=False),
        *(Column(name, BigInteger) for name in ("time_s", "start_s", "end_s", "first_s", "last_s")),
        *(Column(name, Text) for name in ("action", "author", "reason")),
        Column("counts", JSON),
        Column("fuel_kg", Double),
    )


def _index_some(table: str, name: str, condition: str, column: str) -> None:
    where = text(condition)
    op.create_index(f"{table}_{name}", table, ["vessel", column], sqlite_where=where, postgresql_where=where)
