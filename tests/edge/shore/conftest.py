from contextlib import closing

import pytest

from edge.shore.store import Store


@pytest.fixture
def store(db):
    with closing(Store(db)) as store:
        yield store
