import pytest

from drivers.ports.endpoint import Endpoint
from edge.config.load import load_config
from edge.errors import UserError


@pytest.fixture
def port(tmp_path):
    def load(url, protocol, more=""):
        path = tmp_path / "vessel.toml"
        path.write_text(f'[vessel]\nid = "v"\n[ports.p]\nurl = "{url}"\nprotocol = "{protocol}"\n{more}')
        return load_config(path).ports["p"]

    return load


def test_each_protocol_has_its_standards_defaults(port):
    assert port("/dev/ttyS0", "nmea").endpoint == Endpoint("/dev/ttyS0", 4800, "none", 1, is_listen_only=True)
    assert port("/dev/ttyS0", "modbus").endpoint == Endpoint("/dev/ttyS0", 19200, "even", 1)
    assert port("/dev/ttyS0", "modbus").modbus_framing == "rtu"
    assert port("tcp://[::1]:502", "modbus").modbus_framing == "tcp"
    assert port("tcp://converter:4001/", "modbus", 'framing = "rtu"').modbus_framing == "rtu"


@pytest.mark.parametrize(
    "url", ["COM3", "", "192.168.1.5:502", "tcp://host", "tcp://:502", "tcp://h:99999", "http://h:80", "tcp://a..b:1"]
)
def test_a_bad_url_is_refused_with_the_forms_that_work(port, url):
    with pytest.raises(UserError, match=r"ports\.p.*tcp://host:port"):
        port(url, "nmea")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (("udp://127.0.0.1:502", "modbus"), "udp:// is for NMEA"),
        (("tcp://127.0.0.1:502", "modbus", 'framing = "tcp"\nlisten_only = true'), "no other master's reads"),
        (("/dev/ttyS0", "modbus", 'framing = "tcp"'), "needs a tcp:// url"),
        (("/dev/ttyS0", "nmea", "pause_s = 0.1"), "pause_s"),
        (("/dev/ttyS0", "nmea", "[storage]\noutbox_mb = 0.01"), "outbox_mb is too small"),
    ],
)
def test_settings_that_cannot_go_together(port, settings, message):
    with pytest.raises(UserError, match=message):
        port(*settings)
