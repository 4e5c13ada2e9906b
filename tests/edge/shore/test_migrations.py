import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import inspect, text

from edge.errors import Failure
from edge.shore import migrations, schema
from edge.shore.store import Store
from tests.support.cli import edge
from tests.support.release import stored_shore
from tests.support.shipping import T0, make_fuel


def run_sql(db, statements):
    is_url = isinstance(db, str)
    with closing(psycopg.connect(db, autocommit=True) if is_url else sqlite3.connect(db)) as connection:
        return connection.execute(statements) if is_url else connection.executescript(statements)


def layout(db):
    with closing(Store(db, create=False)) as store, store.engine.connect() as connection:
        found = inspect(connection)
        names = {*found.get_table_names(), *found.get_view_names()} - {"day_rollups"}
        columns = {name: [(each["name"], str(each["type"])) for each in found.get_columns(name)] for name in names}
        # A migration can only add a column last. Only in a view is the order promised.
        columns |= {name: sorted(columns[name]) for name in names & set(found.get_table_names())}
        return {name: (columns[name], sorted(index["name"] for index in found.get_indexes(name))) for name in names}


def test_migrating_the_released_schema_gives_the_present_one(db, tmp_path, postgres):
    """This fails when a table or a record gains a field and no migration adds it."""
    with closing(Store(stored_shore(db))) as store, store.engine.connect() as connection:
        options = {"version_table": migrations.VERSION_TABLE, "include_name": lambda name, *_: name != "day_rollups"}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), schema.metadata) == []
        assert not migrations.is_behind(connection)
    empty = postgres.new_database() if isinstance(db, str) else tmp_path / "empty.db"
    Store(empty).close()
    assert layout(db) == layout(empty)


def test_commands_that_read_leave_the_schema_as_it_is(db, tmp_path):
    before = layout(stored_shore(db))
    edge("export", "--db", db, "--vessel", "sim-tug", "--out", tmp_path / "out")
    edge("unreplay", "--db", db, "--vessel", "sim-launch")
    assert layout(db) == before and "newer_records" not in before


def test_a_migration_that_fails_half_way_changes_nothing_and_can_be_run_again(db, monkeypatch):
    before = layout(stored_shore(db))
    with monkeypatch.context() as patch, pytest.raises(Failure, match="cannot be upgraded, and is unchanged"):
        patch.setattr(migrations, "view_statements", lambda _: ["DROP VIEW v_fuel", "SELECT * FROM absent"])
        Store(db)
    assert layout(db) == before
    Store(db).close()
    assert "newer_records" in layout(db)


def test_the_parts_of_a_fleet_may_start_together(db):
    stored_shore(db)
    script = "import sys; from edge.shore.store import Store; print(Store(sys.argv[1]).id)"
    with ThreadPoolExecutor(3) as pool:
        ids = list(pool.map(lambda _: subprocess.check_output([sys.executable, "-c", script, db]), range(3)))
    assert len(set(ids)) == 1


def test_a_database_that_a_later_version_has_only_added_to_is_used_as_it_is(db):
    Store(db).close()
    run_sql(db, "ALTER TABLE fuel ADD water_kg FLOAT; UPDATE edge_migrations SET version_num = '0999'")
    before = layout(db)
    with closing(Store(db)) as store:
        store.add("tug-01", [make_fuel(T0)])
        assert list(store.records("tug-01")) == [make_fuel(T0)]
    assert layout(db) == before


def test_on_postgresql_the_users_roles_and_views_go_on_working(postgres, tmp_path):
    db = stored_shore(postgres.new_database())
    run_sql(
        db,
        """CREATE ROLE "The 100% office" LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO "The 100% office";
        CREATE VIEW own_view AS SELECT vessel, presence FROM v_vessels""",
    )
    office = db.replace("edge@", "The%20100%25%20office@")
    with pytest.raises(Failure, match="as the owner of its tables"):
        Store(office)
    Store(db).close()
    edge("export", "--db", office, "--vessel", "sim-tug", "--out", tmp_path)
    with closing(Store(office)) as store, store.engine.connect() as connection:
        assert connection.scalar(text("SELECT sum(unread_records) FROM v_vessels")) == 0
    run_sql(db, "SELECT * FROM own_view")


def test_on_postgresql_a_reader_that_holds_a_view_is_named_and_not_waited_for(postgres, monkeypatch):
    monkeypatch.setattr(migrations, "LOCK_WAIT_MS", 100)
    db = stored_shore(postgres.new_database())
    with psycopg.connect(db) as reader:
        reader.execute("SELECT * FROM v_vessels")
        with pytest.raises(Failure, match="Another program has a transaction open"):
            Store(db)
    Store(db).close()
