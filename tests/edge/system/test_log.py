import logging

from edge.system.log import ASKED_FOR, BURST, WINDOW_S, RepeatLimit


def test_a_repeating_fault_is_logged_a_few_times_an_hour_and_hides_no_other(caplog):
    now_s, log = 0, logging.getLogger("repeat-test")
    log.addFilter(RepeatLimit(lambda: now_s))
    for now_s in range(1000):
        log.warning("port %s: %s", "wind", f"fault {now_s}")
    assert len(caplog.messages) == BURST
    log.warning("port %s: %s", "fuel", "lost")
    log.warning("port %s: %s", "wind", "as asked", extra=ASKED_FOR)
    now_s = WINDOW_S
    log.warning("port %s: %s", "wind", "lost")
    left_out = f"({1000 - BURST} like this were left out)"
    assert caplog.messages[BURST:] == ["port fuel: lost", "port wind: as asked", f"port wind: lost {left_out}"]
