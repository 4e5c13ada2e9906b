import socket
import subprocess
import sys
import threading
from base64 import b64encode
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import numpy as np
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from edge.config.load import load_config
from edge.displays import bridge as bridge_module
from edge.displays.bridge import Bridge
from edge.displays.bridge.health import health_light
from edge.displays.bridge.recent import Recent
from edge.displays.bridge.skipper import is_night, now_view, trend_view
from edge.errors import UserError
from edge.records.status import CoreHealth, LinkStatus, MeterHealth, OutboxStatus, PortStatus, Status
from edge.records.times import parse_time_s
from edge.records.types import Alert, Seconds
from edge.web.guard import MAX_CONNECTIONS
from tests.support.browser import overflows_sideways, table_rows, visit
from tests.support.http import get, get_json

DASH = "\N{EN DASH}"
MARKUP = '<img src=x onerror="alert(1)">'
NOON_S = int(parse_time_s("2026-03-03T12:00+08:00"))
CONFIG = """
vessel = { id = "tug-01", timezone = "Asia/Singapore" }
ports.fuel = { url = "/dev/ttyUSB3", protocol = "modbus" }
meters.a = { port = "fuel", address = 1, profile = "krohne-mfc400" }
meters.b = { port = "fuel", address = 2, profile = "krohne-mfc400" }
engines.main = { role = "propulsion", meter = "a" }
engines.gen = { role = "auxiliary", meter = "b" }
shafts.main = { source = "S1", engine = "main" }
"""
STATUS = Status(
    state="running",
    boot_id="1",
    time_s=NOON_S,
    clock="gps",
    ports={"fuel": PortStatus("ok", rate_hz=4.0, age_s=0.2)},
    links={"4g": LinkStatus("connected", used_bytes=2_500_000)},
    outbox=OutboxStatus(backlog=1234),
    core=CoreHealth(
        meters={"a": MeterHealth("ok", MARKUP, 400.0, 801.5, 12345.6)},
        counts={"fuel": {"good": 90, 'bad "CRC"': 3}},
        density_15c_kg_m3={"main": 800.0},  # the generator's is the stated 850
        today_l={"main": {"measured": 1200.0, "estimated": 30.0}, "gen": {"measured": 100.0, "recovered": 4.0}},
        trip_l={"main": {"measured": 210.0}},
        trip_missing_s=720,
    ),
)
VALUES = {
    "lat_deg": 1.2,
    "lon_deg": 103.8,
    "main_fuel_kg_h": 400.0,
    "gen_fuel_kg_h": 17.0,
    "propulsion_fuel_kg_h": 400.0,
    "expected_fuel_kg_h": 360.0,
    "predicted_fuel_kg_h": 392.0,
    "sog_kn": 10.4,
    "advised_speed_kn": 8.1,
    "main_rpm": 201.0,
    "wind_true_speed_ms": 10.3,
    "wind_true_dir_deg": 45.0,
    "activity": 2,
}


def rows(end_s=NOON_S - 5, count=1, **changes):
    values = {name: np.full(count, float(value)) for name, value in (VALUES | changes).items()}
    return Seconds(np.arange(end_s - count, end_s), values, {})


def config_with(tmp_path, display='listen = "127.0.0.1:0"'):
    (tmp_path / "vessel.toml").write_text(f"{CONFIG}[display]\n{display}\n")
    return load_config(tmp_path / "vessel.toml")


@contextmanager
def running(config):
    """A bridge that is fed as `edge run` feeds it, from a list that the test may change."""
    bridge, records, done = Bridge(config), [rows()], threading.Event()
    bridge.update([rows(count=600)], STATUS)

    def feed():
        while not done.wait(0.2):
            bridge.update(list(records), STATUS)

    bridge.start()
    threading.Thread(target=feed, daemon=True).start()
    try:
        yield bridge, records
    finally:
        done.set()
        bridge.stop()


def test_the_skipper_reads_litres_then_dashes_as_a_meter_and_then_the_service_are_lost(browser, tmp_path):
    shown = {"burn": "520", "propulsion": "500", "expected": "450", "speed": "10.4", "advice": "8.1", "wind": "20"}
    shown |= {"trip-note": "12 engine-min missing"}
    shown |= {"trip": "210", "today": "1,334", "today-note": "30 L estimated, 4 L recovered", "clock": "12:00"}
    shown |= {"burn-note": "50.0 L per mile", "engines": "500main20gen", "shafts": "201main", "health": "All well"}
    with running(config_with(tmp_path)) as (bridge, records), visit(browser, bridge.url, ["net::ERR_"]) as page:
        for name, text in shown.items():
            expect(page.locator(f"#{name}")).to_have_text(text)
        expect(page.locator("#trend .scatterlayer .trace")).to_have_count(2)
        for width, height in ((1024, 768), (390, 844), (1920, 1080)):
            page.set_viewport_size({"width": width, "height": height})
            assert not overflows_sideways(page)
        expect(page.locator("html")).to_have_attribute("data-colours", "day")

        records[:] = [rows(main_fuel_kg_h=np.nan, propulsion_fuel_kg_h=np.nan, lon_deg=-76.2)]
        expect(page.locator("#burn")).to_have_text(DASH)
        expect(page.locator("#engines")).to_have_text(f"{DASH}main20gen")
        expect(page.locator("#propulsion-label")).to_have_text("Estimated")
        expect(page.locator("#propulsion")).to_have_text("490")
        expect(page.locator("html")).to_have_attribute("data-colours", "night")

        bridge.stop()
        expect(page.locator("#health")).to_have_text("No contact with the gateway")
        assert set(page.locator("b").all_text_contents()) == {DASH}
        expect(page.locator("#trend")).to_be_hidden()


def test_the_engineer_sees_each_part_as_text_behind_a_password_in_the_address(browser, tmp_path):
    (tmp_path / "secret").write_text("\ufeffwheelhouse\r\n")
    with running(config_with(tmp_path, 'listen = "127.0.0.1:0"\npassword_file = "secret"')) as (bridge, _):
        url = bridge.url.replace("//", "//crew:wheelhouse@") + "/engineer"
        with visit(browser, url, ["net::ERR_"]) as page:
            expect(page.locator("#meters")).to_contain_text("12,345.6")
            assert table_rows(page, "Meters")[0]["Detail"] == MARKUP
            assert table_rows(page, "Ports")[0]["Skipped"] == 'bad "CRC" 3'
            assert table_rows(page, "Links")[0]["Used this month"] == "2.5 MB"
            assert table_rows(page, "Outbox")[0]["To send"] == "1,234"
            bridge.stop()
            expect(page.locator("#problems")).to_have_text("No contact with the gateway")
            assert table_rows(page, "Meters")[0]["Totaliser, kg"] == DASH


def test_values_go_stale_when_rows_stop_or_are_old_or_the_core_hangs(tmp_path):
    config = config_with(tmp_path)
    recent = Recent(config)
    recent.add([rows()], STATUS, now_s=100)
    assert recent.values(101)["sog_kn"] == 10.4
    recent.add([], STATUS, now_s=105)
    silent = now_view(config, recent.status(105), recent.values(105))
    assert (silent["fuel_l_h"], silent["sog_kn"], silent["today_l"]["total"]) == (None, None, 1334)
    recent.add([rows(end_s=NOON_S - 60)], STATUS, now_s=106)
    assert recent.values(106) == {}
    hung = now_view(config, recent.status(111), recent.values(111))
    assert hung.keys() == {"vessel", "health"}
    assert hung["health"].level == "bad"


def test_no_advice_and_no_fuel_per_mile_while_assisting(tmp_path):
    view = now_view(config_with(tmp_path), STATUS, VALUES | {"activity": 3})
    assert (view["fuel_l_h"], view["fuel_l_nm"], view["advised_speed_kn"]) == (520, None, None)


def test_the_trend_has_a_gap_where_nothing_was_heard(tmp_path):
    config = config_with(tmp_path)
    recent = Recent(config)
    recent.add([rows(NOON_S - 600, 5000), rows(NOON_S, 300, propulsion_fuel_kg_h=80)], STATUS, 0)
    trend = trend_view(config, STATUS, recent)
    burn = dict(zip(trend["age_s"], trend["burn_l_h"], strict=True))
    assert (max(burn), burn[895], burn[450], burn[100]) == (895, 500, None, 100)


@pytest.mark.parametrize(
    ("change", "level", "text"),
    [
        ({"links": {"4g": LinkStatus("down")}}, "good", "Recording, no link to shore"),
        ({"clock": "system"}, "warn", "Time not verified"),
        ({"core": CoreHealth(alerts=[Alert("long_idle", "", 0, "")])}, "warn", "Long idling"),
        ({"core": CoreHealth(meters={"a": MeterHealth("silent")}), "clock": "system"}, "bad", "Meter a: silent (+1)"),
        ({"ports": {"fuel": PortStatus("lost")}}, "bad", "Port fuel: lost"),
        ({"outbox": OutboxStatus(problem="disk full")}, "bad", "Gateway fault"),
    ],
)
def test_the_light_shows_the_worst_finding(change, level, text):
    light = health_light(replace(STATUS, **change), has_readings=True)
    assert (light.level, light.text) == (level, text)


@pytest.mark.parametrize(
    ("time", "lat_deg", "lon_deg", "night"),
    [
        ("2026-03-03T19:10+08:00", 1.3, 103.8, False),  # Singapore, just before sunset
        ("2026-03-03T19:50+08:00", 1.3, 103.8, True),
        ("2026-06-21T00:30+02:00", 69.6, 19.0, False),  # midnight sun
        ("2026-12-21T12:00+01:00", 78.2, 15.6, True),  # polar night
    ],
)
def test_night_follows_the_sun(time, lat_deg, lon_deg, night):
    assert is_night(int(parse_time_s(time)), {"lat_deg": lat_deg, "lon_deg": lon_deg}) is night


def test_metrics_leave_out_unknowns_and_escape_labels(tmp_path):
    with running(config_with(tmp_path)) as (bridge, records):
        records[:] = [rows(depth_m=np.nan)]
        bridge.update(records, STATUS)
        text = get(f"{bridge.url}/metrics")
    assert 'edge_reading{vessel="tug-01",channel="sog_kn"} 10.4\n' in text
    assert "depth_m" not in text
    assert text.count("# TYPE edge_port_messages_total counter\n") == 1
    assert 'outcome="bad \\"CRC\\""} 3.0\n' in text


@pytest.mark.parametrize("listen", ["0.0.0.0:8080", "[::]:8080", "192.168.1.5:80"])
def test_an_address_that_others_can_reach_needs_a_password(tmp_path, listen):
    with pytest.raises(UserError, match=r"display: other machines .* password_file"):
        config_with(tmp_path, f'listen = "{listen}"')


@pytest.mark.parametrize("listen", ["8080", ":8080", "127.0.0.1", "127.0.0.1:99999", "http://127.0.0.1:80"])
def test_a_bad_address_is_explained(tmp_path, listen):
    with pytest.raises(UserError, match="Give an IP address and a port"):
        config_with(tmp_path, f'listen = "{listen}"')


def test_the_password_guards_every_route_and_may_not_be_short(tmp_path):
    config = config_with(tmp_path, 'listen = "127.0.0.1:0"\npassword_file = "secret"')
    (tmp_path / "secret").write_text("short\n")
    with pytest.raises(UserError, match="8 characters or more"):
        Bridge(config)
    (tmp_path / "secret").write_text("påssword:1\n")
    with running(config) as (bridge, _):
        for path in ("/", "/api/now", "/metrics", "/static/bridge.js"):
            get(bridge.url + path, 401)
            get(bridge.url + path, 401, authorization="Basic " + b64encode(b"crew:password").decode())
            get(bridge.url + path, 401, authorization="Basic å")
            get(bridge.url + path, authorization="Basic " + b64encode("crew:påssword:1".encode()).decode())


def test_it_only_reads_and_only_under_its_own_name(tmp_path):
    with running(config_with(tmp_path)) as (bridge, _):
        get(f"{bridge.url}/api/now", 405, method="POST")
        get(f"{bridge.url}/api/now", 403, host="other.example")
        get(f"{bridge.url}/api/now", host="localhost:8080")
        get(f"{bridge.url}/static/..%2Fweb.py", 404)


def test_stuck_browsers_are_dropped_and_hold_up_nobody(tmp_path):
    with running(config_with(tmp_path)) as (bridge, _), ExitStack() as stack:
        address = "127.0.0.1", urlsplit(bridge.url).port
        stuck = []
        for index in range(MAX_CONNECTIONS + 5):
            stuck.append(stack.enter_context(socket.create_connection(address, timeout=30)))
            if index % 20 == 10:  # asks for megabytes, and reads none of them
                stuck[-1].sendall(b"GET /static/plotly.min.js HTTP/1.1\r\nHost: localhost\r\n\r\n")
                get(f"{bridge.url}/api/now")
        assert get_json(f"{bridge.url}/api/now")["fuel_l_h"] == 520
        assert stuck[0].recv(1) == b""


def test_a_port_in_use_is_tried_again_and_never_stops_the_service(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(bridge_module, "RETRY_S", 0)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        bridge = Bridge(config_with(tmp_path, f'listen = "127.0.0.1:{taken.getsockname()[1]}"'))
        bridge.start()
        bridge.update([], STATUS)
        assert (bridge.url, caplog.text.count("No bridge display")) == ("", 1)
    bridge.update([rows()], STATUS)
    assert get_json(f"{bridge.url}/api/now")["sog_kn"] == 10.4
    bridge.stop()


def test_a_gateway_imports_the_web_server_late_and_the_shore_libraries_never():
    script = """
import sys, urllib.request
from edge.config.load import load_config
from edge.displays.bridge import Bridge
config = load_config(None)
config.display.listen = "127.0.0.1:0"
bridge = Bridge(config)
bridge.start()
assert not {"uvicorn", "starlette"} & sys.modules.keys()
for path in ("/", "/api/now", "/api/trend", "/api/engineer", "/metrics", "/static/plotly.min.js"):
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(bridge.url + path).read()
assert not {"plotly", "jinja2", "sqlalchemy"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
