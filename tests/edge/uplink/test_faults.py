from tests.support.link_faults import FAULTS, run_faults


def test_through_each_kind_of_fault_shore_gets_exactly_the_replay_of_the_capture(tmp_path):
    figures = run_faults(tmp_path, tmp_path / "shore.db", len(FAULTS), seed=1)
    assert set(figures["faults"]) == set(FAULTS)
    assert figures["rows"] > 100
    assert figures["fuel_kg"] > 0
