import pytest
from msgspec.structs import replace

from edge.shore import bulk, schema
from tests.support.shipping import T0, make_fuel, make_minute, make_seconds


@pytest.mark.parametrize("repeats", [0, 3])
def test_many_rows_are_stored_as_they_would_be_one_by_one(store, monkeypatch, repeats):
    times_s = [*range(T0, T0 + 3600, 60), *[T0] * repeats]
    fuel = [replace(make_fuel(at_s, fuel_kg=at_s / 7e8), cause='é\\"%s\x01🚢', notes=("a",)) for at_s in times_s]
    minutes = [replace(make_minute(at_s), distance_nm=1 / (3 + number)) for number, at_s in enumerate(times_s)]
    for vessel, few_rows in (("bulk", 0), ("single", 10**6)):
        monkeypatch.setattr(bulk, "_FEW_ROWS", few_rows)
        store.add(vessel, [make_seconds(T0 + 50, 100), *minutes[9:]], replay=True)
        store.add(vessel, [make_seconds(T0, 100, ["sog_kn"]), *minutes, *fuel])
        store.add(vessel, [make_seconds(T0 + 20, 60)])
    with store.engine.connect() as connection:
        for table in (schema.seconds, schema.minutes, schema.fuel):
            query = table.select().order_by(*table.primary_key)
            in_bulk, singly = (connection.execute(query.filter_by(vessel=name)).all() for name in ("bulk", "single"))
            assert len(singly) >= 60
            assert [row[1:] for row in in_bulk] == [row[1:] for row in singly]
            monkeypatch.setattr(bulk, "_FEW_ROWS", 0)
            bulk.delete_rows(connection, table, [row._asdict() for row in in_bulk[1:]])
            assert connection.execute(query).all() == [in_bulk[0], *singly]
