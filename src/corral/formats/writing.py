"""Writes jobs in a chosen format, and makes sure that the result can be read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from corral.documents import dump
from corral.formats.native.writer import write_native
from corral.formats.openpai.writer import write_openpai
from corral.formats.reading import read_jobs
from corral.model.errors import Refusal, did_you_mean, quoted
from corral.model.spec import JobSpec

# A writer returns the job's document, and tells the callback of whatever it could not express.
Writer = Callable[[JobSpec, Callable[[str], None]], Mapping[str, object]]

WRITERS: Mapping[str, Writer] = {"native": write_native, "openpai": write_openpai}


@dataclass(frozen=True, slots=True)
class Written:
    text: str = field(repr=False)  # it may hold secrets
    warnings: tuple[str, ...] = ()


def write_jobs(jobs: Sequence[JobSpec], format: str) -> Written:
    if format not in WRITERS:
        hint = did_you_mean(format, WRITERS) or f" It writes {' and '.join(WRITERS)}."
        raise Refusal(f"Corral cannot write the format {quoted(format)}.{hint}")
    if not jobs:
        raise Refusal("There is no job to write.")
    documents, warnings = [], list[str]()
    for number, job in enumerate(jobs, 1):
        losses: list[str] = []
        documents.append(WRITERS[format](job, losses.append))
        warnings += [f"Job {number}: {loss}" if len(jobs) > 1 else loss for loss in losses]
    text = dump(documents)
    # The reader holds the format's rules, so it is the judge of what cannot be written.
    if errors := read_jobs(text).errors:
        raise Refusal(f"The job cannot be written in the {format} format: {errors[0].message}")
    return Written(text, tuple(dict.fromkeys(warnings)))
