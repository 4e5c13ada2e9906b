"""What an outbox knows of its records, apart from their content. Release 0.1.0 reads and rewrites this part."""

from msgspec import Struct, field

from edge.outbox.runs import Numbers, new_id
from edge.wire.messages import STREAMS, Stream
from edge.wire.ranges import Ranges, size, union, without


class StreamProgress(Struct, omit_defaults=True):
    """How far one stream's records have got. The stored field names are part of the outbox's format."""

    next: int = 0  # the number of the next record
    sent: Ranges = []  # accepted by a broker, and not reported lacking since
    confirmed: Ranges = []  # by every shore
    evicted: Ranges = []
    dropped: int = 0  # how many were evicted unconfirmed

    def unsent(self) -> Ranges:
        return without([(0, self.next)], self.sent, self.evicted)

    def evict(self, ranges: Ranges, also_confirmed: Ranges | None = None) -> None:
        self.dropped += size(without(ranges, self.confirmed, also_confirmed or [], self.evicted))
        self.evicted = union(self.evicted, ranges)

    @property
    def undelivered(self) -> int:
        return size(without([(0, self.next)], self.confirmed, self.evicted))


class Progress(Struct):
    """The file's id, each stream's progress, and each link's used bytes. Only release 0.1.0 sends under that id."""

    id: str = field(default_factory=new_id)
    streams: dict[Stream, StreamProgress] = field(default_factory=lambda: {name: StreamProgress() for name in STREAMS})
    used_bytes: dict[str, dict[str, int]] = {}  # link: {"2026-03": bytes}

    def ends(self) -> Numbers:
        return {stream: own.next for stream, own in self.streams.items()}
