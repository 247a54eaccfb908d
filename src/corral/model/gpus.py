"""A machine's GPUs: which is which across restarts, and which are out of service."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import chain, count

# Those for which NVIDIA's Xid catalogue asks for a reset, a reboot or a look at the hardware. It asks that for 109 too,
# but NVIDIA's device plugin counts that among an application's errors.
CRITICAL_XIDS = {
    46: "it stopped processing",
    48: "a double-bit ECC error",
    54: "no auxiliary power",
    62: "its micro-controller halted",
    64: "memory could not be remapped",
    74: "an NVLink error",
    79: "it fell off the bus",
    95: "an uncontained memory error",
    110: "a security fault",
    119: "its GSP timed out",
    120: "a GSP error",
    136: "link training failed",
    140: "an unrecovered ECC error",
    143: "it could not be initialised",
    155: "an NVLink error",
    156: "a part of it was retired",
    158: "a fatal timeout",
}


@dataclass(frozen=True, slots=True)
class Card:
    number: int  # in placements. It is nvidia-smi's too, unless a GPU has gone since
    uuid: str  # empty for one that has never answered
    model: str = ""
    memory: int | None = None


@dataclass(frozen=True, slots=True)
class Health:
    lost: bool = False
    ecc_errors: int | None = None  # uncorrectable ones, since the driver was loaded
    xids: tuple[int, ...] = ()  # since the last look


@dataclass(frozen=True, slots=True)
class Stray:
    """A process on a GPU that is not its job's. What cannot be seen of it is None."""

    gpu: int
    pid: int
    memory: int | None = None
    account: str | None = None
    command: str | None = None
    job: str | None = None  # that it belongs to, or was left by
    outlives_job: bool = False
    is_heir: bool = False  # it has the GPU open, and `memory` is what the driver lists under no living process


class Ground(StrEnum):
    FAULT = "fault"
    DRAINED = "drained"
    REMOVED = "removed"


@dataclass(frozen=True, slots=True)
class Outage:
    ground: Ground
    why: str  # follows "GPU 1 "


@dataclass(frozen=True, slots=True)
class GpuBook:
    """What outlasts the server. An outage goes with the card's UUID where one is known, and so not to its successor."""

    cards: tuple[Card, ...] = ()
    outages: Mapping[str, Outage] = field(default_factory=dict)
    accepted_ecc: Mapping[str, int] = field(default_factory=dict)  # the count with which an admin put it back

    def key(self, gpu: int) -> str:
        return next((card.uuid for card in self.cards if card.number == gpu), "") or f"#{gpu}"

    def outage(self, gpu: int) -> Outage | None:
        return self.outages.get(self.key(gpu)) or self.outages.get(f"#{gpu}")

    def with_outage(self, gpu: int, outage: Outage | None) -> "GpuBook":
        others = {key: one for key, one in self.outages.items() if key not in (self.key(gpu), f"#{gpu}")}
        return replace(self, outages=others | ({self.key(gpu): outage} if outage else {}))

    def accepting(self, gpu: int, ecc_errors: int) -> "GpuBook":
        counts = {**self.accepted_ecc, self.key(gpu): ecc_errors}
        return replace(self, accepted_ecc={key: errors for key, errors in counts.items() if errors})

    def after(self, gpu: int, health: Health, xids: Collection[int]) -> "GpuBook":
        """The first fault stands until an admin puts the GPU back."""
        errors, accepted = health.ecc_errors, self.accepted_ecc.get(self.key(gpu), 0)
        book = self.accepting(gpu, 0) if errors is not None and errors < accepted else self  # it was reset
        if (outage := self.outage(gpu)) and outage.ground is not Ground.DRAINED:
            return book
        if health.lost:
            why = "has fallen off the bus"
        elif xid := next((xid for xid in health.xids if xid in xids), None):
            why = f"had Xid {xid}" + (f" ({CRITICAL_XIDS[xid]})" if xid in CRITICAL_XIDS else "")
        elif errors and errors != accepted:
            why = "had an uncorrectable ECC error"
        else:
            return book
        return book.with_outage(gpu, Outage(Ground.FAULT, why))

    def meeting(self, found: Sequence[Card], in_use: bool) -> "GpuBook":
        """At a server's start, with the driver's numbers. Those shift when a GPU is gone, and placements must not."""
        present = {card.uuid: card for card in found if card.uuid}
        missing = [card for card in self.cards if card.uuid not in present]
        new = [card for card in present.values() if all(card.uuid != known.uuid for known in self.cards)]
        removed = [card for card in missing if (one := self.outage(card.number)) and one.ground is Ground.REMOVED]
        if not self.cards or (not in_use and len(new) >= len(missing) - len(removed)):
            outages = {key: one for key, one in self.outages.items() if one.ground is not Ground.REMOVED}
            return replace(self, cards=tuple(found), outages=outages)
        numbers = chain((card.number for card in missing), count(1 + max(card.number for card in self.cards)))
        successors = [replace(card, number=number) for card, number in zip(new, numbers, strict=False)]
        cards = {card.number: card for card in (*self.cards, *successors)}
        return replace(self, cards=tuple(cards[number] for number in sorted(cards)))
