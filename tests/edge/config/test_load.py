import pytest

from edge.config.load import load_config
from edge.errors import UserError
from tests.support.frames import config_from

CONFIG = """
[vessel]
id = "tug-7"
timezone = "Europe/Lisbon"

[ports.fuel]
url = "/dev/ttyS1"
protocol = "modbus"

[meters.feed]
port = "fuel"
address = 1
profile = "krohne-mfc400"

[meters.spill]
port = "fuel"
address = 2
profile = "siemens-mass6000"

[engines.main]
role = "propulsion"
supply = "feed"
return = "spill"

[shafts.main]
source = "S0"
engine = "main"
rated_rpm = 300
"""


@pytest.mark.parametrize(
    ("old", "new", "wanted"),
    [
        ("rated_rpm", "rated_rmp", "shafts.main.rated_rmp: unknown key. Did you mean 'rated_rpm'?"),
        ("[engines.main]", "[engine.main]", "engine: unknown key. Did you mean 'engines'?"),
        ("address = 2", 'address = "2"', "meters.spill.address: Expected a whole number, got text in quotes."),
        ("address = 2", "address = 1", "meters.spill.address: is the same as that of meters.feed"),
        ("address = 2", "", "meters.spill.address: is missing. Add it under [meters.spill]."),
        ("= 300", "= -300", "shafts.main.rated_rpm: Expected a number > 0"),
        ("= 300", "= nan", "shafts.main.rated_rpm: must be a finite number."),
        ("= 300", "= 300,5", "not valid TOML"),
        ('return = "spill"', "", "A supply meter alone reads about four times too high"),
        ('return = "spill"', 'return = "spil"', "engines.main.return: there is no meter called 'spil'"),
        ('"propulsion"', '"Propulsion"', "engines.main.role: cannot be 'Propulsion'. Did you mean 'propulsion'?"),
        ("siemens-mass6000", "siemens-6000", "Did you mean 'siemens-mass6000'?"),
        ("siemens-mass6000", "micro-motion", "meters.spill.units: are set at this meter's keypad"),
        ("address = 2", 'address = 2\nunits = { mass_flow = "kg/hr" }', "mass_flow cannot be in 'kg/hr'; use one of"),
        ("address = 2", "address = 2\nregisters.density.adress = 9", "registers.density.adress: unknown key"),
        (
            "address = 2",
            'address = 2\nregisters.density.function = "3"',
            "cannot be '3'. Write the number with no quotes.",
        ),
        ('"S0"', '"port"', "the RPM sentence's letter and number"),
        ("tug-7", "tug/#", "goes into MQTT topics"),
        ("Europe/Lisbon", "Lisbon", "timezone 'Lisbon' is unknown"),
        ("engines.main]", "engines.expected]", "expected_fuel_kg_h already means something else"),
        ("meters.feed]", 'meters."=feed"]', "start the name with a letter"),
    ],
)
def test_an_error_names_the_file_the_key_and_the_fix(tmp_path, old, new, wanted):
    with pytest.raises(UserError) as error:
        config_from(CONFIG.replace(old, new), tmp_path)
    assert str(error.value).startswith(f"{tmp_path / 'vessel.toml'}: ")
    assert wanted in str(error.value)


def test_a_file_saved_by_notepad_is_the_same(tmp_path):
    clean = config_from(CONFIG, tmp_path)
    (tmp_path / "vessel.toml").write_text(CONFIG, "utf-8-sig", newline="\r\n")
    assert load_config(tmp_path / "vessel.toml") == clean
    (tmp_path / "vessel.toml").write_text(CONFIG, "utf-16")
    with pytest.raises(UserError, match="not UTF-8"):
        load_config(tmp_path / "vessel.toml")


def test_paths_are_relative_to_the_file(tmp_path):
    assert config_from(CONFIG + '[storage]\ndir = "data"', tmp_path).storage.dir == tmp_path / "data"


def test_engines_that_share_a_meter_share_one_account(tmp_path):
    wing = '[engines.wing]\nrole = "propulsion"\nsupply = "feed"\nreturn = "spill"'
    (name, consumer), *others = config_from(CONFIG + wing, tmp_path).consumers.items()
    assert (name, consumer.signs, consumer.shafts, others) == ("main_wing", {"feed": 1, "spill": -1}, ("main",), [])


def test_a_volumetric_meter_needs_a_density(tmp_path):
    (tmp_path / "oval.toml").write_text('registers.volume_flow = { address = 1, unit = "L/h" }')
    with pytest.raises(UserError, match=r"meters\.spill\.density_kg_m3: is missing"):
        config_from(CONFIG.replace("siemens-mass6000", "oval.toml"), tmp_path)
