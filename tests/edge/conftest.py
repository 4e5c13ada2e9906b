import pytest

from tests.support.broker import Broker
from tests.support.browser import chromium


# Not for the session: Playwright keeps an event loop running, which other tests' asyncio.run() would trip on.
@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path) as broker:
        yield broker
