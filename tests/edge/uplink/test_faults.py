from tests.support.link_faults import run_faults


def test_through_overlapping_faults_nothing_is_lost_or_doubled(tmp_path):
    kinds = ("link_refused", "link_swallowing", "topic_denied", "broker_killed", "queue_overflow", "gateway_killed")
    outcome = run_faults(tmp_path, 1, len(kinds), kinds=kinds)
    assert not outcome.breaches, (tmp_path / "log").read_text()
    assert outcome.figures[0]["rows"] > 1000
