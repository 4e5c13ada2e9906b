from zoneinfo import ZoneInfo

import numpy as np
import pytest

from edge.config.hull import hull_of
from edge.config.load import load_config
from edge.errors import UserError
from edge.loading import read_tide_table
from edge.records.times import parse_time_s

HEADER = "time,current_speed_kn,current_dir_deg\n"
CLEAN = HEADER + "2026-05-13 08:00,1.5,90\n2026-05-13 10:00,0.5,270\n2026-05-13 22:00,0,\n"
AS_SAVED = (
    "\ufeffEastern Fairway\r\n\r\nDate;Time;Current speed kn;Current dir deg\r\n"
    "13/05/2026;22:00;0;\r\n13/05/2026;10:00;0,5;270\r\n13/05/2026;10:00;0,5;270\r\n13/05/2026;08:00;1,5;090\r\n"
)
TUG = {"length_m": 30, "beam_m": 11, "draft_m": 3.6, "displacement_t": 620}


def tide_of(folder, text):
    (folder / "tide.csv").write_bytes(text.encode())
    return read_tide_table(folder / "tide.csv", ZoneInfo("Asia/Singapore"))


@pytest.mark.parametrize("text", [CLEAN, AS_SAVED])
def test_the_stream_passes_through_slack_and_is_unknown_in_gaps(tmp_path, text):
    hours = np.array([-0.1, 0, 1.5, 2, 5, 14, 14.1])
    stream_kn = tide_of(tmp_path, text).at(parse_time_s("2026-05-13T00:00Z") + 3600 * hours)
    assert stream_kn.imag == pytest.approx([np.nan, 1.5, 0, -0.5, np.nan, 0, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.5", "-0.5"), "line 3.*'-0.5' should be a number from 0 to 20"),
        (CLEAN.replace("270", ""), "line 3.*current_dir_deg"),
        (CLEAN + "2026-05-13 08:00,1.1,90\n", "line 5.*appears twice"),
        (CLEAN.replace("10:00", "15:00"), "at most 4.5 hours apart"),
        (CLEAN.replace("current_speed_kn", "height_m"), "no column 'current_speed_kn'"),
        (HEADER + "08:00,1,90\n09:00,1,90\n", "no column of dates"),
    ],
)
def test_a_bad_tide_table_is_refused_by_line(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        tide_of(tmp_path, text)


def config_with(folder, hull, vessel=""):
    keys = "".join(f"{name} = {value}\n" for name, value in hull.items() if value is not None)
    (folder / "vessel.toml").write_text(f'[vessel]\nid = "a"\n{vessel}\n[hull]\n{keys}')
    return load_config(folder / "vessel.toml")


def test_draft_and_displacement_may_come_from_the_vessel_table(tmp_path):
    config = config_with(tmp_path, {"length_m": 30, "beam_m": 11, "lcb_pct": 0}, "draft_m = 3.6\ndisplacement_t = 620")
    hull = hull_of(config.hull, config.vessel)
    assert (hull.draft_m, hull.lcb_pct, round(hull.block_coefficient, 2)) == (3.6, 0, 0.51)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"displacement_t": 6200}, "displacement_t = 6200 is impossible.*between 304 and 1130"),
        ({"beam_m": 36}, "beam_m = 36 is impossible for a length of 30 m"),
        ({"draft_m": 12}, "draft_m = 12 is impossible"),
        ({"midship_coefficient": 0.4}, "midship_coefficient = 0.4"),
        ({"lcb_pct": 48}, "lcb_pct = 48"),
        ({"bulb_area_m2": -1}, "bulb_area_m2 = -1"),
        ({"propulsive_efficiency": 55}, "hull.propulsive_efficiency"),
        ({"draft_m": None}, "hull.draft_m: is missing"),
    ],
)
def test_impossible_particulars_are_refused_when_the_config_loads(tmp_path, change, message):
    with pytest.raises(UserError, match=f"vessel.toml.*{message}"):
        config_with(tmp_path, TUG | change)
