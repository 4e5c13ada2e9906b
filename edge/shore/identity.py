"""The name by which the broker and the vessels know a shore."""

import hashlib
import secrets
import socket
from pathlib import Path

from sqlalchemy import URL

from edge.config.display import is_loopback

_NAME_BYTES = 6
_MACHINE_ID = Path("/etc/machine-id")


def shore_name(store_id: str, database: URL) -> str:
    """From the database's id and its place, so that a copy of it, such as a test shore's, has another name."""
    if database.get_backend_name() == "sqlite":
        place = [_this_machine(), str(Path(str(database.database)).resolve())]
    else:
        host = str(database.host or database.query.get("host") or "/")
        is_local = host.startswith("/") or is_loopback(host)
        port = database.port or database.query.get("port") or 5432
        place = [_this_machine() if is_local else host, str(port), str(database.database)]
    return hashlib.blake2b(ascii([store_id, *place]).encode(), digest_size=_NAME_BYTES).hexdigest()


def random_name() -> str:
    return secrets.token_hex(_NAME_BYTES)


def _this_machine() -> str:
    """A cloned machine often keeps one of the two."""
    return f"{socket.gethostname()} {_MACHINE_ID.read_text() if _MACHINE_ID.is_file() else ''}"
