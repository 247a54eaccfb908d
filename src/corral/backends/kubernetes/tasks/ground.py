"""What all the tasks of a backend share."""

from collections.abc import Callable
from dataclasses import dataclass

from corral.backends.kubernetes.capacity.room import Room
from corral.backends.kubernetes.link.connection import Connection
from corral.backends.kubernetes.names import Names
from corral.backends.kubernetes.tasks.estate import Estate
from corral.backends.kubernetes.tasks.notes import Notes
from corral.backends.kubernetes.tasks.sightings import Sightings
from corral.config.kubernetes import KubernetesSection
from corral.model.events import TaskEvent
from corral.model.job import TaskKey


@dataclass(frozen=True, slots=True)
class Ground:
    connection: Connection
    names: Names
    settings: KubernetesSection
    estate: Estate
    sightings: Sightings
    room: Room
    notes: Notes
    log_path: Callable[[TaskKey], str]
    report: Callable[[TaskEvent], None]
