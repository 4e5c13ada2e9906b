import pytest

from tests.support.frames import config_from
from tests.support.plant import PLANT


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return config_from(PLANT, tmp_path_factory.mktemp("plant"))
