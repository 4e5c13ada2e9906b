from pathlib import Path
from typing import get_args

from drivers.ports.endpoint import Fault
from edge.formats.wording import alert_title
from edge.pipeline.alerts.watch import AlertKind
from edge.records.types import Alert
from edge.uplink.link import LinkState


def test_the_faults_page_has_every_port_fault_link_state_and_alert():
    page = (Path(__file__).parents[2] / "docs/faults.md").read_text()
    states = [f"`{state}`" for state in (*get_args(Fault), *get_args(LinkState))]
    alerts = [f"| {alert_title(Alert(kind, '', 0, ''))} |" for kind in get_args(AlertKind)]
    assert [words for words in (*states, *alerts) if words not in page] == []
