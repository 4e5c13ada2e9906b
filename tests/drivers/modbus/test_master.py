import socket
import struct
import threading
import time
from contextlib import contextmanager
from random import Random

import pytest

from drivers.flowmeters.profile import Profile, Read, Register
from drivers.modbus import polling
from drivers.modbus.master import DEFAULT_TIMEOUT_S, AnotherMaster, Master, Reply
from drivers.modbus.polling import Poller, Step, plan_sweep
from drivers.ports.endpoint import Endpoint
from drivers.ports.port import Port
from tests.support.broker import wait_until
from tests.support.serial import Slave, own_addresses, with_crc
from tests.support.tcp_gateway import tcp_gateway

FLOW, TOTAL, STATUS = Read(3, 100, 2), Read(3, 200, 2), Read(3, 300, 1)
# Flow and total have replies of the same shape: the case that RTU cannot tell apart.
METER = Profile(
    {
        "status": Register(300, "uint16", healthy=(0,)),
        "mass_total": Register(200, unit="kg"),
        "mass_flow": Register(100, unit="kg/h"),
    }
)
FOREIGN_REQUEST = bytes.fromhex("01047530000a6a0e")


@pytest.fixture
def bus(tmp_path):
    @contextmanager
    def make(meddle=lambda request, reply: reply, timeout_s=10.0):
        frames = []
        with Slave(tmp_path / "tty", meddle) as slave, Port(Endpoint(slave.url, 115_200)) as port:
            yield slave, Master(port, timeout_s=timeout_s, report=lambda *frame: frames.append(frame)), frames

    return make


@pytest.fixture
def hurried(monkeypatch):
    for name, value in (("SWEEP_S", 0.02), ("_FIRST_REST_S", 0.01), ("_LONGEST_REST_S", 0.3)):
        monkeypatch.setattr(polling, name, value)
    monkeypatch.setattr(polling, "_LONGEST_TEST_GAP_S", 0.3)


def answered(frames):
    """Pairs as the decoder does, and checks that each reply holds the registers that its request asked for."""
    pairs, request = [], None
    for kind, frame in frames:
        if kind == "request":
            request = frame
        elif kind == "reply":
            first, words = int.from_bytes(request[2:4]), request[5]
            assert (frame[0], frame[3:-2]) == (request[0], own_addresses(first, words))
            pairs.append((request[0], first))
    return pairs


def sweep_until(poller, steps, condition):
    wait_until(lambda: poller.sweep(steps) and condition())


def test_the_frames_on_the_wire(bus):
    with bus() as (_, master, frames):
        assert master.read(1, Read(4, 30000, 10)) == Reply("data", own_addresses(30000, 10))
    assert frames[0] == ("request", bytes.fromhex("01047530000a6a0e"))
    assert [kind for kind, _ in frames] == ["request", "reply"]


def test_it_can_only_read(bus):
    with bus() as (slave, master, _), pytest.raises(KeyError):
        master.read(1, Read(6, 100, 1))
    assert slave.requests == []


def test_silence_a_bad_crc_a_wrong_length_and_a_refusal_are_told_apart(bus):
    def meddle(request, reply):
        return {2: b"", 3: reply[:-1] + b"?", 4: with_crc(b"\x04\x03\x02ab"), 5: with_crc(b"\x05\x83\x02")}[request[0]]

    with bus(meddle, timeout_s=0.4) as (_, master, frames):
        replies = [master.read(address, FLOW) for address in (2, 3, 4, 5)]
    assert replies == [Reply("no reply"), Reply("bad reply"), Reply("bad reply"), Reply("exception", b"", 2)]
    assert [frame for kind, frame in frames if kind == "reply"] == [with_crc(b"\x05\x83\x02")]


def test_a_reply_is_found_byte_by_byte_behind_an_echo_noise_and_another_meters_reply(bus):
    with bus() as (slave, master, frames):
        echo, stray = with_crc(b"\x01\x03\x00\x64\x00\x02"), b"\xff" + with_crc(b"\x02\x03\x02\x00\x00") + b"\0"
        slave.meddle = lambda request, reply: slave.send_slowly(echo + stray + reply)
        assert master.read(1, FLOW) == Reply("data", own_addresses(100, 2))
    assert frames[-1] == ("junk", stray)


def test_listening_sends_nothing_and_tells_a_master_from_noise(bus):
    with bus() as (slave, master, _):
        slave.send(b"\0")
        assert master.listen(0.1) == "quiet"
        slave.send(b"\xf0" * 40)
        wait_until(lambda: master.listen(0.1) == "noise")
        slave.send(b"\xf0" + FOREIGN_REQUEST)
        assert master.listen(30) == "master"
    assert slave.requests == []


def test_a_reply_that_may_be_to_another_master_is_not_believed(bus):
    with bus(lambda request, reply: FOREIGN_REQUEST + reply) as (_, master, frames), pytest.raises(AnotherMaster):
        master.read(1, FLOW)
    assert answered(frames) == []


@pytest.mark.parametrize(("delay_s", "slow_replies"), [(0.17, 1), (0.45, 1), (0.13, 3), (0.25, 3)])
def test_a_late_reply_is_never_taken_for_a_later_request(bus, hurried, delay_s, slow_replies):
    delays_s = [delay_s] * slow_replies

    def meddle(request, reply):
        time.sleep(delays_s.pop() if delays_s else 0)
        return reply

    with bus(meddle, timeout_s=0.1) as (_, master, frames):
        sweep_until(Poller(master), plan_sweep([{1: METER}]), lambda: answered(frames).count((1, 200)) >= 2)
    assert not delays_s


def test_a_reordered_reply_that_lands_on_a_read_of_its_shape_is_not_believed(bus, hurried):
    withheld = []

    def meddle(request, reply):
        if len(slave.requests) == 1:
            withheld.append(reply)
            return b""
        return withheld.pop() + reply if withheld and request[2] == 200 else reply

    with bus(meddle, timeout_s=0.2) as (slave, master, frames):
        sweep_until(Poller(master), plan_sweep([{1: METER}]), lambda: (1, 200) in answered(frames))
    assert not withheld


def test_a_dead_meter_costs_the_others_no_sweep_and_comes_back(bus, hurried):
    dead = {2}
    steps = plan_sweep([{1: METER, 2: METER}, {3: METER}])
    with bus(lambda request, reply: b"" if request[0] in dead else reply, timeout_s=0.3) as (slave, master, frames):
        poller = Poller(master)
        for _ in range(8):
            replies = poller.sweep(steps)
        assert answered(frames) == 8 * [(1, 100), (1, 200), (1, 300), (3, 100), (3, 200), (3, 300)]
        assert sum(request[0] == 2 for request in slave.requests) < 8
        assert replies[2] == Reply("no reply")
        dead.clear()
        sweep_until(poller, steps, lambda: (2, 300) in answered(frames))
        assert poller.sweep(steps)[2].outcome == "data"


def test_a_meter_that_refuses_the_test_read_is_polled_again(bus, hurried):
    def meddle(request, reply):
        return b"" if len(slave.requests) == 1 else with_crc(b"\x01\x83\x02") if request[3] > 2 else reply

    with bus(meddle, timeout_s=0.2) as (slave, master, frames):
        sweep_until(Poller(master), plan_sweep([{1: METER}]), lambda: (1, 300) in answered(frames))


def test_supply_and_return_are_read_back_to_back_even_when_their_makes_differ():
    one_block = Profile({"mass_flow": Register(10, unit="kg/h"), "mass_total": Register(12, unit="kg")})
    assert plan_sweep([{1: METER, 2: METER}, {3: METER, 4: one_block}]) == [
        *(Step(address, read) for read in (FLOW, TOTAL, STATUS) for address in (1, 2)),
        *(Step(3, FLOW), Step(4, Read(3, 10, 4)), Step(3, TOTAL), Step(3, STATUS)),
    ]


def test_on_modbus_tcp_the_transaction_number_keeps_a_late_reply_out():
    def serve(server):
        with server.accept()[0] as client, client.makefile("rb") as requests:
            first, second = requests.read(12), requests.read(12)
            for request, data in ((first, b"late"), (second, b"good")):
                client.sendall(request[:2] + bytes.fromhex("00000007 070304") + data)
            requests.read()

    frames = []
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, args=(server,)).start()
        with Port(Endpoint(f"tcp://127.0.0.1:{server.getsockname()[1]}")) as port:
            master = Master(port, "tcp", timeout_s=1, report=lambda *frame: frames.append(frame))
            assert [master.read(7, FLOW), master.read(7, TOTAL)] == [Reply("no reply"), Reply("data", b"good")]
    assert frames[0] == ("request", bytes.fromhex("0001 0000 0006 07 03 0064 0002"))
    assert [kind for kind, _ in frames] == ["request", "request", "junk", "reply"]


@pytest.mark.parametrize("read", [FLOW, Read(3, 0x400, 2)])  # with a zero after it, this one is a sound reply too
@pytest.mark.parametrize(("before", "between", "after"), [(b"\0", b"", b""), (b"", b"\0", b""), (b"\0", b"\0", b"\0")])
def test_an_echo_with_stray_bytes_is_neither_a_master_nor_a_fault(bus, read, before, between, after):
    def meddle(request, reply):
        echo = before + with_crc(struct.pack(">BBHH", *request)) + between
        return slave.send_slowly(echo + reply * (request[0] == 1) + after)

    with bus(meddle, timeout_s=0.5) as (slave, master, frames):
        assert master.read(1, read) == Reply("data", own_addresses(read.address, 2))
        if before and after:
            assert master.read(2, read) == Reply("no reply")
    assert "junk" not in dict(frames)


def test_the_plan_may_change_between_any_two_sweeps(bus, hurried):
    longer = Profile({"mass_flow": Register(100, "float64", unit="kg/h")})
    plans = [[], [{1: METER}], [{1: METER, 2: METER}], [{2: longer}]]
    random = Random(1)
    with bus(lambda request, reply: reply * (request[0] == 1), timeout_s=0.03) as (slave, master, _):
        poller = Poller(master)
        for groups in [plans[2], plans[1], plans[2], *random.choices(plans, k=20)]:
            assert poller.sweep(plan_sweep(groups)).keys() == {address for group in groups for address in group}
    # Its first read is still owed, so nothing of that length may be asked.
    assert [request[3] for request in slave.requests if request[0] == 2].count(FLOW.words) == 1


def only_unit_1(unit, _, first, words):
    return own_addresses(first, words) if unit == 1 else None


@pytest.mark.parametrize("says_so", [True, False])
def test_the_time_out_grows_to_fit_a_slow_tcp_gateway(monkeypatch, says_so):
    monkeypatch.setitem(DEFAULT_TIMEOUT_S, "tcp", 0.1)
    with tcp_gateway(only_unit_1, 0.35, says_so) as url, Port(Endpoint(url)) as port:
        master = Master(port, "tcp")

        def is_live_meter_read_after_dead_one():
            replies = [master.read(unit, FLOW) for unit in (2, 1)]
            assert all(reply.outcome != "bad reply" for reply in replies)
            master.wait(0.4)
            return replies[1].outcome == "data"

        assert any(is_live_meter_read_after_dead_one() for _ in range(4))


def test_a_dead_pair_behind_a_tcp_gateway_is_seldom_waited_for(monkeypatch):
    """At a twentieth of the real times, with a gateway that waits for two sweeps."""
    for name in ("SWEEP_S", "_FIRST_REST_S", "_LONGEST_REST_S"):
        monkeypatch.setattr(polling, name, getattr(polling, name) / 20)
    asked = []
    with tcp_gateway(lambda *ask: asked.append(ask[0]) or only_unit_1(*ask), 0.1) as url, Port(Endpoint(url)) as port:
        poller = Poller(Master(port, "tcp"))
        for _ in range(40):
            assert poller.sweep(plan_sweep([{2: METER, 3: METER}, {1: METER}]))[1].outcome == "data"
    assert asked.count(2) + asked.count(3) <= 8
