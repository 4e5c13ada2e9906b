"""Following another master's reads on an RTU bus. It has no port, so it cannot send.

A reply names its device, its function and its length, but no register. One that is paired with the wrong request puts
a totaliser in the place of a flow, so any reply that could answer two different reads is left out.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from drivers.modbus.frames import Frame, is_glitch, is_sound, next_frame

LATE_S = 3.0  # for so long, a device may still answer a request that its master has given up
_BEHIND_S = 1.0  # its later replies may then each be one request behind, until it has been quiet for this long
_DEAD_MISSES = 3  # a read that is missed so often, between good replies and with no reply left over, gets none
_STALE_S = 1.0
_MAX_REQUESTS = 1000
_MAX_JUNK_BYTES = 256


class Heard(NamedTuple):
    """A read and what became of it, or bytes that answer no request that was heard."""

    outcome: Literal["data", "exception", "no reply", "doubtful", "unasked", "junk"]
    request: bytes = b""
    reply: bytes = b""


@dataclass
class _Device:
    owed_until_s: dict[bytes, float] = field(default_factory=dict)  # by request: its reply may yet come
    replies: dict[bytes, bytes] = field(default_factory=dict)  # by request: the last that was believed
    misses: dict[bytes, int] = field(default_factory=dict)  # by request that has never had a reply
    has_replied: set[bytes] = field(default_factory=set)  # those of them since whose last miss it answered another
    last_request: bytes = b""
    seems_behind: bool = False  # a reply looked like another read's, and nothing has shown it in step since
    changed: set[bytes] = field(default_factory=set)  # requests whose last reply was left out for its looks


class Listener:
    """Takes a bus's bytes in any batches. A reply counts only straight after its request. Its memory is bounded."""

    def __init__(self) -> None:
        self.frames = 0  # sound requests, and frames of other functions: signs of a master
        self._unfinished = self._junk = self._awaited = b""
        self._asked_s = self._fed_s = 0.0
        self._known: set[bytes] = set()
        self._devices: dict[int, _Device] = {}

    def feed(self, data: bytes, now_s: float) -> list[Heard]:
        """What these bytes complete. Call it with none too, so that silence is noticed."""
        heard: list[Heard] = []
        if self._awaited and now_s - self._asked_s > LATE_S:
            heard += self._give_up(now_s)
        if now_s - self._fed_s > _STALE_S and (self._unfinished or self._junk):
            # The start of a frame that never ended must not hold back later ones, which would then be wrongly dated.
            self._junk, self._unfinished = self._junk + self._unfinished, b""
            heard += self._end_junk(now_s)
        if not data:
            return heard
        self._fed_s, self._unfinished = now_s, self._unfinished + data
        while self._unfinished:
            skipped, frame = next_frame(self._unfinished, self._awaited, self._known)
            self._junk += self._unfinished[:skipped]
            self._unfinished = self._unfinished[skipped + (len(frame.data) if frame else 0) :]
            if frame or len(self._junk) > _MAX_JUNK_BYTES:
                heard += self._end_junk(now_s)
            if frame is None:
                break
            heard += self._take(frame, now_s)
        return heard

    def _end_junk(self, now_s: float) -> list[Heard]:
        junk, self._junk = self._junk, b""
        if is_glitch(junk):
            return []
        # It may have been the next request.
        return self._give_up(now_s) + ([] if is_sound(junk) else [Heard("junk", reply=junk)])

    def _take(self, frame: Frame, now_s: float) -> list[Heard]:
        kind, data = frame
        request = self._awaited
        if kind in ("request", "other"):
            self.frames += 1
            heard = self._give_up(now_s)
            if kind == "request":
                self._awaited, self._asked_s = data, now_s
            return heard
        is_in_turn = request[:2] == bytes([data[0], data[1] & 0x7F])
        if not is_in_turn or (kind == "reply" and data[2] != 2 * request[5]):
            # A late reply, or one whose request was missed. Either way, the order of things is not known.
            heard = self._give_up(now_s)
            self._device(data, now_s).misses.clear()
            return [*heard, Heard("unasked", reply=data)]
        self._awaited = b""
        return [Heard(self._judge(request, data, now_s), request, data)]

    def _give_up(self, now_s: float) -> list[Heard]:
        request, self._awaited = self._awaited, b""
        if not request:
            return []
        device = self._device(request, now_s)
        device.last_request = request
        if request not in device.replies and len(device.misses) < _MAX_REQUESTS:
            device.misses[request] = device.misses.get(request, 0) + (request in device.has_replied)
            device.has_replied.discard(request)
        if device.misses.get(request, 0) >= _DEAD_MISSES:
            device.owed_until_s.clear()  # a reply that was one behind would have come now
        elif len(device.owed_until_s) < _MAX_REQUESTS:
            device.owed_until_s[request] = min(now_s, self._asked_s + LATE_S) + LATE_S
        return [Heard("no reply", request)]

    def _judge(self, request: bytes, reply: bytes, now_s: float) -> Literal["data", "exception", "doubtful"]:
        """Doubt ends only on evidence that the device is in step, never because it has lasted long."""
        device, is_exception = self._device(request, now_s), reply[1] & 0x80
        before, device.last_request = device.last_request, request
        device.misses.pop(request, None)
        device.has_replied = set(device.misses)
        owed = device.owed_until_s
        could_answer = [other for other in owed if is_exception or _shape(other) == _shape(request)]
        rivals = [other for other in could_answer if other != request]
        own, others = (0.0, 0.0) if is_exception else _likeness(request, reply, device.replies)
        is_recognised = own >= 0.5 and own > others and all(other in device.replies for other in rivals)
        if could_answer and not (is_recognised and before != request):
            # This may be the late reply, and then its own is still to come.
            owed[request] = max(owed.get(request, 0.0), now_s + _BEHIND_S)
        else:
            owed.clear()  # a device answers in order
        if is_exception:
            return "exception"
        if is_recognised or before == request or (before and _shape(before) != _shape(request)):
            device.seems_behind = False
        if device.seems_behind or (rivals and not is_recognised):
            return "doubtful"
        if others > own and request not in device.changed:
            # If its registers have really changed so, its next reply counts, once the device is seen to be in step.
            device.changed.add(request)
            device.seems_behind = others >= 0.5
            return "doubtful"
        self._remember(device, request, reply)
        return "data"

    def _remember(self, device: _Device, request: bytes, reply: bytes) -> None:
        if len(self._known) >= _MAX_REQUESTS and request not in self._known:
            self._known.clear()
            self._devices = {address: _Device(each.owed_until_s) for address, each in self._devices.items()}
        self._known.add(request)
        device.replies[request] = reply
        device.changed.discard(request)

    def _device(self, request: bytes, now_s: float) -> _Device:
        device = self._devices.setdefault(request[0], _Device())
        device.owed_until_s = {each: until_s for each, until_s in device.owed_until_s.items() if until_s > now_s}
        return device


def _shape(request: bytes) -> tuple[int, int]:
    """The function and the length: all that a reply shows of its request."""
    return request[1], request[5]


def _likeness(request: bytes, reply: bytes, last_replies: dict[bytes, bytes]) -> tuple[float, float]:
    """The share of its bytes that are as in its own read's last reply, and the most for another read of its shape.

    That is the only sign left if a master never pauses, or if a reply and the next request are lost without a trace.
    """

    def share(other: bytes) -> float:
        return sum(a == b for a, b in zip(reply[3:-2], other[3:-2], strict=True)) / reply[2]

    if request not in last_replies:
        return 0.0, 0.0
    others = [last for other, last in last_replies.items() if other != request and _shape(other) == _shape(request)]
    return share(last_replies[request]), max(map(share, others), default=0.0)
