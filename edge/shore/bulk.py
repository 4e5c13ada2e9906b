"""Writing many rows at once. Row by row, SQLAlchemy and psycopg cost several times what the database does."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

from msgspec import json
from sqlalchemy import (
    JSON,
    Connection,
    Select,
    Table,
    Text,
    bindparam,
    cast,
    func,
    literal,
    literal_column,
    select,
    tuple_,
)

from edge.shore.database import Insert, insert_into

_FEW_ROWS = 50  # are not worth the making of a special statement


def insert_rows(
    connection: Connection,
    table: Table,
    rows: list[dict[str, Any]],
    on_conflict: Callable[[Insert], Insert] = lambda insert: insert.on_conflict_do_nothing(),
) -> None:
    """As if one after the other. Each has the same keys, and no bytes. By default a row that is there stays."""
    if not rows:
        return
    insert, names = insert_into(connection, table), [str(column.name) for column in table.c if column.name in rows[0]]
    if len(rows) > _FEW_ROWS and connection.dialect.name == "sqlite":
        _insert_as_tuples(connection, on_conflict(insert), table, names, rows)
    elif len(rows) > _FEW_ROWS and _have_distinct_keys(table, rows):
        connection.execute(on_conflict(insert.from_select(names, _as_one_document(table, names, rows))))
    else:
        connection.execute(on_conflict(insert), rows)


def delete_rows(connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    """Those with the same primary keys."""
    key = [str(column.name) for column in table.primary_key]
    if len(rows) > _FEW_ROWS and connection.dialect.name == "postgresql":
        keys = _as_one_document(table, key, [{name: row[name] for name in key} for row in rows])
        connection.execute(table.delete().where(tuple_(*table.primary_key).in_(keys)))
    elif rows:
        delete = table.delete().where(*(table.c[name] == bindparam(f"old_{name}") for name in key))
        connection.execute(delete, [{f"old_{name}": row[name] for name in key} for row in rows])


def _as_one_document(table: Table, names: list[str], rows: list[dict[str, Any]]) -> Select[Any]:
    """PostgreSQL reads them from a single parameter."""
    document = cast(literal(json.encode(rows, enc_hook=str).decode(), Text), JSON)
    return select(func.json_populate_recordset(literal_column(f"NULL::{table.name}"), document).table_valued(*names))


def _have_distinct_keys(table: Table, rows: list[dict[str, Any]]) -> bool:
    """One statement of PostgreSQL's cannot change a row twice."""
    return len(set(map(itemgetter(*table.primary_key.columns.keys()), rows))) == len(rows)


def _insert_as_tuples(
    connection: Connection, statement: Insert, table: Table, names: list[str], rows: list[dict[str, Any]]
) -> None:
    compiled = statement.compile(connection, column_keys=names)
    columns = []
    for name in compiled.positiontup or ():
        if name not in names:  # a constant of the statement
            columns.append([compiled.binds[name].value] * len(rows))
        elif isinstance(table.c[name].type, JSON):
            columns.append([json.encode(row[name]).decode() for row in rows])
        else:
            columns.append([row[name] for row in rows])
    connection.exec_driver_sql(str(compiled), list(zip(*columns, strict=True)))
