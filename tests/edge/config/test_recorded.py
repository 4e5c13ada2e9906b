from pathlib import Path

import pytest
from msgspec import inspect

from edge.config.load import Config, load_config
from edge.config.recorded import RECORDED_KEYS, config_from_recorded, differences, recorded_settings
from edge.config.strict import BadKey
from edge.pipeline.core import config_id_of
from edge.pipeline.inputs import Inputs

VESSELS = sorted((Path(__file__).parents[3] / "deploy/vessels").glob("*.toml"))
# These do not decide the records, or are recorded as what they resolve to.
LEFT_OUT = {
    "Config": "storage display mqtt links consumers is_default",
    "PortSettings": "url baud parity stop_bits framing timeout_s pause_s listen_only",
    "MeterSettings": "units byte_order max_read_words registers",
    "Profile": "description confirmed",
    "PanelProfile": "description confirmed",
    "ModelSettings": "path forecast_path",
    "AdviceSettings": "speed_model tide_table",
}


def test_each_key_is_either_recorded_or_known_to_be_left_out():
    """A new key that decides the records belongs in RECORDED_KEYS, or a replay would differ from the gateway."""
    waiting, seen = [inspect.type_info(Config)], set()
    while waiting:
        info = waiting.pop()
        if isinstance(info, inspect.StructType):
            seen.add(info.cls)
            recorded, left_out = RECORDED_KEYS[info.cls].split(), LEFT_OUT.get(info.cls.__name__, "").split()
            assert sorted(field.encode_name for field in info.fields) == sorted(recorded + left_out)
            waiting += [field.type for field in info.fields if field.encode_name in recorded]
        else:
            assert not isinstance(info, inspect.AnyType | inspect.CustomType)  # it could hold anything
            waiting += getattr(info, "types", ())
            waiting += [getattr(info, name) for name in ("item_type", "value_type") if hasattr(info, name)]
    assert seen == RECORDED_KEYS.keys()


@pytest.mark.parametrize("path", VESSELS, ids=lambda path: path.stem)
def test_a_config_comes_back_with_the_same_id(path):
    config = load_config(path)
    back = config_from_recorded(recorded_settings(config))
    assert config_id_of(back, Inputs()) == config_id_of(config, Inputs())
    assert back.consumers == config.consumers
    assert [each.registers for each in back.profiles.values()] == [each.registers for each in config.profiles.values()]


@pytest.mark.parametrize(
    ("table", "value", "key"),
    [
        ("model", {"path": "model.onnx"}, "model.path"),
        ("advice", {"tide_table": "tide.csv"}, "advice.tide_table"),
        ("storage", {"dir": "elsewhere"}, "storage.dir"),
        ("links", [{"name": "x", "url": "mqtt://127.0.0.1:1"}], "links"),
        ("vessel", {"id": "x", "timezone": "../zone"}, "timezone"),
        ("profiles", {}, "profiles"),
        ("ports", 5, "ports"),
        ("colour", "red", "colour"),
    ],
)
def test_a_recorded_config_can_name_no_file_or_link(table, value, key):
    with pytest.raises(BadKey, match=key):
        config_from_recorded(recorded_settings(load_config(VESSELS[0])) | {table: value})


def test_differences_name_the_key_and_both_values():
    was = {"vessel": {"id": "a", "fuel": "MGO"}, "meters": {"old": {"address": 1}}}
    now = {"vessel": {"id": "a", "fuel": "HFO", "draft_m": 3.0}, "meters": {}}
    assert differences(was, now) == [
        'vessel.fuel was "MGO", and is now "HFO"',
        "vessel.draft_m was not set, and is now 3.0",
        "meters.old was set, and is now not set",
    ]
