"""The manual's examples load, its links lead somewhere, and its generated page is current."""

import re
import tomllib
from pathlib import Path

import pytest

from edge.cli.main import COMMANDS
from edge.config.plant import read_profile
from edge.records.reference import page
from tests.support.frames import config_from

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(name):
    return re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / name).read_text(), re.DOTALL)


def test_the_channel_page_is_current():
    assert (ROOT / "docs/channels.md").read_text() == page() + "\n"


def test_the_example_config_and_profile_load(tmp_path):
    meter, profile, with_codes = examples("instruments.md")
    assert set(config_from(examples("config.md")[0] + meter, tmp_path).meters) == {"supply", "return", "stbd_supply"}
    (tmp_path / "own.toml").write_text(profile)
    assert read_profile("own.toml", tmp_path).is_volumetric
    (tmp_path / "own.toml").write_text(with_codes)
    assert read_profile("own.toml", tmp_path).registers["mass_flow"].not_available


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
        target = path.parent / name if name else path
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_names_every_page_and_command():
    readme = PAGES[0].read_text()
    assert [path.name for path in PAGES[1:] if f"(docs/{path.name})" not in readme] == []
    assert [name for name in COMMANDS if f"`edge {name}`" not in readme] == []


def test_the_architecture_page_has_each_package_in_its_layer():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    (layers,) = (contract["layers"] for contract in contracts if contract.get("containers") == ["edge"])
    enforced = {(str(number), name) for number, row in enumerate(layers[:0:-1], 1) for name in row.split(" | ")}
    assert set(re.findall(r"(?m)^\| (\d+) \| `(\w+)`", (ROOT / "docs/architecture.md").read_text())) == enforced


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_the_source_files_that_a_page_names_exist(path):
    names = re.findall(r"`((?:edge|drivers|filters|models|tests)/[\w/]+(?:\.py|/))`", path.read_text())
    assert [name for name in names if not (ROOT / name).exists()] == []
