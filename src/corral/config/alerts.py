"""The keys of `corral.yaml` under `alerts`, and the settings that they become."""

from dataclasses import dataclass
from typing import Annotated

from corral.documents import Flag, Section, Text, or_none, scalar, whole
from corral.model.gpus import CRITICAL_XIDS
from corral.model.quantities import parse_span


@dataclass(frozen=True, slots=True)
class AlertSettings:
    every: float = 10.0  # seconds between two looks at the GPUs
    watch_gpus: bool = True
    xids: tuple[int, ...] = tuple(CRITICAL_XIDS)
    ignore_processes: tuple[str, ...] = ()
    idle_after: float | None = 1800.0


class AlertSection(Section):
    every: Annotated[float, scalar(parse_span)] = 10.0
    watch_gpus: Flag = True
    xids: list[Annotated[int, whole(1, 999)]] | None = None
    ignore_processes: list[Text] | None = None
    idle_after: Annotated[float | None, or_none(parse_span)] = 1800.0

    def settings(self) -> AlertSettings:
        xids = tuple(CRITICAL_XIDS if self.xids is None else self.xids)
        return AlertSettings(self.every, self.watch_gpus, xids, tuple(self.ignore_processes or ()), self.idle_after)
