"""What a user keeps on the server besides jobs: secrets, and where notifications go."""

import re
from dataclasses import dataclass, field
from enum import StrEnum

from corral.model.errors import Refusal, did_you_mean, quoted

EMAIL = re.compile(r"[A-Za-z0-9._+=-]{1,64}@[A-Za-z0-9][A-Za-z0-9.-]{0,252}")


@dataclass(frozen=True, slots=True)
class Secret:
    """A value for jobs, or with `registry` the password for that registry's images."""

    name: str
    value: str = field(repr=False)
    changed_at: float
    registry: str | None = None
    username: str | None = None


class Occasion(StrEnum):
    START = "start"
    END = "end"  # in any way
    FAILURE = "failure"
    HOLD = "hold"  # a debug hold begins, or is about to end


USUAL_OCCASIONS = (Occasion.END, Occasion.HOLD)


@dataclass(frozen=True, slots=True)
class Subscription:
    to: tuple[str, ...] = field(default=(), repr=False)  # a URL may hold a token
    on: tuple[Occasion, ...] = USUAL_OCCASIONS


@dataclass(frozen=True, slots=True)
class Message:
    """A notification that waits to be sent."""

    id: str
    user: str
    job: str
    to: str = field(repr=False)
    title: str
    body: str
    made_at: float
    due_at: float
    tries: int = 0
    failure: str | None = None


def parse_occasions(text: object) -> tuple[Occasion, ...]:
    words, known = str(text).lower().replace(",", " ").split(), [occasion.value for occasion in Occasion]
    for word in words or [""]:
        if word not in known:
            raise Refusal(f"{quoted(word)} is no occasion.{did_you_mean(word, known)} There are {', '.join(known)}.")
    return tuple(map(Occasion, dict.fromkeys(words)))
