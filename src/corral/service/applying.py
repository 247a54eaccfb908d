"""The use case for `apply` and `create`: everything is checked, and then made."""

import asyncio
import hashlib
import itertools
import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from corral import formats
from corral.formats.kubernetes.redaction import without_secrets
from corral.model import kinds
from corral.model.errors import Conflict, Forbidden, Refusal, quoted
from corral.model.events import Stop
from corral.model.job import Job
from corral.model.kinds import DEPLOYMENT
from corral.model.objects import CLAIM, CONFIG, SECRET, Stored
from corral.model.pods import Bundle, Claim, Identity
from corral.model.spec import JobSpec, Origin
from corral.model.volumes import ClusterClaim, Volume
from corral.service import in_pods, revisions, rights
from corral.service.admission import MAX_JOBS, Admitted, Submission
from corral.service.callers import Caller
from corral.service.jobs import JobService
from corral.service.objects import Objects
from corral.service.volume_use import VolumeService
from corral.store import listed, objects
from corral.store.writer import Receipt

MAX_VALUES = 2**20  # bytes in one Secret or ConfigMap, as in Kubernetes
MAX_KEPT = {CLAIM: 100, SECRET: 200, CONFIG: 200}  # of one user in one queue
_SUFFIX = "bcdfghjklmnpqrstvwxz2456789"  # without vowels, it spells nothing

CREATED, CONFIGURED, UNCHANGED = "created", "configured", "unchanged"


@dataclass(frozen=True, slots=True)
class Written:
    """An object, and the file that it stands in."""

    identity: Identity
    content: JobSpec | Claim | Bundle
    origin: Origin


@dataclass(frozen=True, slots=True)
class Step:
    identity: Identity  # with its name and queue
    action: str
    job: int | None = None


@dataclass(slots=True)
class _Plan:
    steps: list[Step] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    stored: list[tuple[Stored, Bundle | None]] = field(default_factory=list)
    volumes: list[Volume] = field(default_factory=list)
    claims: list[ClusterClaim] = field(default_factory=list)
    admitted: list[tuple[int, Admitted]] = field(default_factory=list)  # by its place among the steps
    replaced: list[Job] = field(default_factory=list)
    switched: list[tuple[Job, Identity, bool]] = field(default_factory=list)  # with whether it is to be suspended
    sources: dict[str, Sequence[JobSpec]] = field(default_factory=dict)  # the jobs in earlier files, by their text


def read_manifests(
    service: JobService, submission: Submission, namespace: str | None
) -> tuple[list[Written], list[str]]:
    """The objects with what jobs need first, and warnings. It blocks, and one bad file refuses them all."""
    written, faults, warnings = list[Written](), list[str](), list[str]()
    surroundings, site = service.admission.surroundings(submission.utc_offset), service.site
    for file in submission.files:
        reading = formats.read_jobs(file.content, surroundings)
        hides = reading.jobs and any(one.identity.kind == SECRET for one in reading.stored)
        text = without_secrets(reading.text) if hides else reading.text
        origin = replace(submission.origin, file_name=file.name, file_text=text)
        faults += [problem.at(file.name) for problem in reading.errors]
        warnings += [problem.at(file.name) for problem in in_pods.of_concern(reading.warnings, site.settings)]
        contents: list[JobSpec | Claim | Bundle] = [*reading.stored, *reading.jobs]
        for content in contents:
            if (identity := content.identity) is None:
                faults.append(f"{file.name}: this is a {reading.format} job, and no manifest. Use: corral submit")
                break
            stated = identity.namespace
            if stated and namespace and site.queue_named(stated) != site.queue_named(namespace):
                faults.append(
                    f"{file.name}: {_title(identity)} is in the namespace {quoted(stated)}, and -n says "
                    f"{quoted(namespace)}. Leave out one of the two."
                )
            written.append(Written(replace(identity, namespace=stated or namespace), content, origin))
        if len(written) > MAX_JOBS:
            raise Refusal(f"{file.name}: one call takes up to {MAX_JOBS:,} objects.")
    if faults:
        raise Refusal("\n".join(faults))
    return written, warnings


@dataclass(frozen=True, slots=True)
class Applying:
    """One call. What jobs need is committed first, and then all the jobs, so a repeat completes a call that was cut."""

    jobs: JobService
    objects: Objects
    volumes: VolumeService
    caller: Caller
    submission: Submission
    create: bool
    key: str = field(default_factory=lambda: os.urandom(16).hex())

    async def run(self, written: Sequence[Written], dry_run: bool) -> tuple[list[Step], list[str]]:
        registrar, control = self.volumes.registrar, self.jobs.control
        async with registrar.turn:
            plan = await asyncio.to_thread(self._plan, written)
            self._check_queues(plan)
            if not dry_run and (plan.stored or plan.volumes):
                rows = [edit for one in plan.stored for edit in objects.keeping(*one)]
                volumes = [self.volumes.volumes.register.change(one.name, one) for one in plan.volumes]
                note = "claimed the volumes " + ", ".join(one.name for one in plan.volumes) if volumes else None
                await registrar.commit(self.caller, note, *rows, *volumes)
            if not dry_run and (cluster := self.volumes.volumes.cluster):
                for claim in plan.claims:
                    await cluster.keeper.amend(claim)
            if not dry_run and (plan.admitted or plan.switched):
                await control.call(lambda now: self._add_jobs(plan, now))
        return plan.steps, plan.warnings

    async def rehearse(self, written: Sequence[Written]) -> tuple[list[Step], list[Admitted], list[str]]:
        """A dry run that also gives the jobs which it would make."""
        async with self.volumes.registrar.turn:
            plan = await asyncio.to_thread(self._plan, written)
        self._check_queues(plan)
        return plan.steps, [one for _, one in plan.admitted], plan.warnings

    def _check_queues(self, plan: _Plan) -> None:
        """A Deployment takes the place of the one that it replaces."""
        freed = {(job.queue, job.name) for job in plan.replaced if job.unfinished}
        more = [one for _, one in plan.admitted if (one.spec.queue, one.spec.name) not in freed]
        self.jobs.check_queues(self.caller.name, more)

    def _add_jobs(self, plan: _Plan, now: float) -> None:
        ledger = self.jobs.control.ledger
        self._check_queues(plan)
        for job in plan.replaced:
            ledger.command(job.id, Stop(now))
            ledger.edits += listed.deleted(job.id.number)
        for job, identity, suspended in plan.switched:
            revisions.switch(ledger, job.id, identity, suspended, now)
        ending = [job for job in ledger.jobs.values() if job.stop_requested and job.user == self.caller.name]
        for position, one in plan.admitted:
            spec = revisions.after_forerunners(one.spec, ending)
            number = ledger.add(spec, self.caller.name, one.after, Receipt(one.origin, self.key), now)
            ledger.edits.append(listed.applied(number))
            plan.steps[position] = replace(plan.steps[position], job=number)

    def _plan(self, written: Sequence[Written]) -> _Plan:
        plan, faults, seen = _Plan(), list[tuple[Written, Refusal]](), dict[object, str]()
        plan.steps = [Step(one.identity, UNCHANGED) for one in written]
        with self.objects.foreseeing(plan.stored):
            for position, one in sorted(enumerate(written), key=lambda pair: isinstance(pair[1].content, JobSpec)):
                try:
                    identity = self._settled(one.identity, position)
                    if (place := (identity.kind, identity.namespace, identity.name)) in seen:
                        raise Refusal(f"it is also in {seen[place]}. Keep one of the two, or rename it.")
                    seen[place] = one.origin.file_name or ""
                    if isinstance(one.content, JobSpec):
                        plan.steps[position] = self._plan_job(plan, position, identity, one.content, one.origin)
                    else:
                        plan.steps[position] = Step(identity, self._plan_stored(plan, identity, one.content))
                    if isinstance(one.content, Claim):
                        self._plan_claim(plan, replace(one.content, identity=identity))
                except Refusal as refusal:
                    faults.append((one, refusal))
        if faults:
            kind = next((kind for kind in (Forbidden, Conflict) if isinstance(faults[0][1], kind)), Refusal)
            raise kind("\n".join(f"{one.origin.file_name}: {_title(one.identity)}: {why}" for one, why in faults))
        return plan

    def _settled(self, identity: Identity, position: int) -> Identity:
        queue = rights.queue_for(self.caller, self.jobs.site, identity.namespace).name
        if identity.name:
            return replace(identity, namespace=queue)
        if not self.create:
            raise Refusal("it has generateName, so apply could never find it again. Use: corral create -f")
        chance = hashlib.sha256(ascii((self.caller.name, self.key, position)).encode()).digest()  # a repeat's too
        suffix = "".join(_SUFFIX[byte % len(_SUFFIX)] for byte in chance[:5])
        return replace(identity, namespace=queue, name=(identity.generate_name or "")[:58] + suffix)

    def _plan_job(self, plan: _Plan, position: int, identity: Identity, spec: JobSpec, origin: Origin) -> Step:
        caller, kind = self.caller, identity.kind
        namesakes = self.jobs.directory.objects_named(identity.name or "", identity.namespace, kind)
        before = [job for job in namesakes if job.spec.identity]
        if before:
            job = before[0]
            assert job.spec.identity
            if job.id.number in self.jobs.reader.submitted_with(caller.name, self.key):
                return Step(identity, CREATED, job.id.number)
            if other := next((one for one in before if not caller.owns(one)), None):
                raise Forbidden(f"it already exists, and belongs to {other.user}. Give yours another name.")
            again = f"corral delete {kind.lower()} {identity.name} -n {identity.namespace}"
            if self.create:
                raise Conflict(f"it already exists. Give it another name, or first: {again}")
            lapsed = kind == DEPLOYMENT and (job.state.final or job.stop_requested)
            if job.spec.identity.is_repeated_by(identity) and not lapsed:
                if job.user != caller.name:
                    plan.warnings.append(f"{_title(identity)} belongs to {job.user}, and runs as theirs.")
                return Step(identity, UNCHANGED, job.id.number)
            if kind != DEPLOYMENT and self._only_suspend_differs(plan, job, spec):
                if job.verdict or job.stop_requested:
                    return Step(identity, UNCHANGED, job.id.number)
                caller.must_own(job, "suspend it" if spec.start_held else "resume it")
                plan.switched.append((job, identity, spec.start_held))
                return Step(identity, CONFIGURED, job.id.number)
            if kind != DEPLOYMENT:
                raise Conflict(f"it has changed, and a {kind} is immutable. Give it another name, or first: {again}")
            if other := next((one for one in before if one.user != caller.name), None):
                raise Conflict(
                    f"it belongs to {other.user}, and would run as yours. Let them apply it, or first: {again}"
                )
        spec = replace(spec, name=identity.name, queue=identity.namespace, identity=identity)
        (admitted,), warnings = self._admit(spec, origin)
        plan.admitted.append((position, admitted))
        plan.replaced += before
        plan.warnings += (f"{origin.file_name}: {_title(identity)}: {warning}" for warning in warnings)
        return Step(identity, CONFIGURED if before else CREATED)

    def _only_suspend_differs(self, plan: _Plan, job: Job, spec: JobSpec) -> bool:
        """The job's own spec has been settled since, so its file is read again."""
        if spec.start_held == job.spec.start_held:
            return False
        if (text := self.jobs.reader.origin(job.id.number).file_text or "") not in plan.sources:
            plan.sources[text] = formats.read_jobs(text).jobs
        earlier = (one for one in plan.sources[text] if self.jobs.site.queue_named(one.queue or job.queue) == job.queue)
        return any(revisions.same_work(one, spec) for one in earlier)

    def _admit(self, spec: JobSpec, origin: Origin) -> tuple[list[Admitted], list[str]]:
        """Its messages come without the file's name, which gets the object's beside it."""
        alone = replace(self.submission, origin=replace(origin, file_name=None), files=(), specs=(spec,))
        admitted, warnings = self.jobs.admission.admit(self.caller, alone)
        return [replace(one, origin=replace(one.origin, file_name=origin.file_name)) for one in admitted], warnings

    def _plan_stored(self, plan: _Plan, identity: Identity, content: Claim | Bundle) -> str:
        user, queue, kind = self.caller.name, identity.namespace or "", identity.kind
        if before := self.objects.find(user, queue, kind, identity.name or ""):
            if before.request == self.key and before.user == user:
                return CREATED
            if self.create:
                raise Conflict("it already exists. To change it, use: corral apply -f")
            if before.user != user:
                power = "change what your jobs get from it" if kind == CONFIG else "delete it with its files"
                plan.warnings.append(
                    f"{_title(identity)} belongs to {before.user}, who can {power}. For your own, use another name."
                )
            if before.identity.is_repeated_by(identity):
                return UNCHANGED
            must_have_made(self.caller, before, "change it")
            stored = replace(before, identity=identity)
        else:
            kept = (
                *self.objects.listing(user, queue, kind),
                *(one for one, _ in plan.stored if one.request == self.key),
            )
            if sum((one.user, one.queue, one.kind) == (user, queue, kind) for one in kept) >= MAX_KEPT[kind]:
                raise Refusal(f"a user can have {MAX_KEPT[kind]} of these in a queue. Delete some first.")
            stored = Stored(identity, user, time.time(), self.key)
        if isinstance(content, Claim):
            volume = stored.volume or self._plan_volume(plan, stored)
            plan.stored.append((replace(stored, claim=replace(content, identity=identity), volume=volume), None))
        else:
            sizes = {key: len(value.encode(errors="replace")) for key, value in content.data.items()}
            if (size := sum(sizes.values()) + sum(map(len, sizes))) > MAX_VALUES:
                raise Refusal(f"it holds {size:,} bytes, and may hold {MAX_VALUES:,}. Put large files in a claim.")
            plan.stored.append((replace(stored, sizes=sizes, type=content.type), replace(content, identity=identity)))
        return CONFIGURED if before else CREATED

    def _plan_claim(self, plan: _Plan, wanted: Claim) -> None:
        """On a cluster. Also for one that has not changed, which an earlier call or backend may have left unmade."""
        if (cluster := self.volumes.volumes.cluster) is None:
            return
        name = self.objects.volume_of(wanted.identity.namespace or "", wanted.identity.name or "") or ""
        known = self.volumes.volumes.register.get(name)
        volume = known or plan.volumes.pop()
        claim, warning = cluster.for_manifest(self.caller, volume, wanted, self._claims_in_use(plan))
        if claim != volume.kept_in:
            if known and known.kept_in and not (self.caller.admin or self.caller.name == known.maker):
                raise Forbidden(f"its volume {name} belongs to {known.maker}. Only they or an admin can change it.")
            plan.volumes.append(replace(volume, kept_in=claim))
        plan.claims.append(claim)
        plan.warnings += [f"{_title(wanted.identity)} {warning}"] * bool(warning)
        plan.warnings += filter(None, [self.volumes.volumes.notice(volume)])

    def _claims_in_use(self, plan: _Plan) -> set[str]:
        volumes = (*self.volumes.volumes.register.all(), *plan.volumes)
        return {one.kept_in.name for one in volumes if one.kept_in and not one.kept_in.borrowed}

    def _plan_volume(self, plan: _Plan, claim: Stored) -> str:
        """A volume that an earlier claim of the name has left with files is taken up again."""
        known = [*self.volumes.volumes.register.all(), *plan.volumes]
        if left := next((one for one in known if one.claim == (claim.queue, claim.name)), None):
            whose = f" They belong to {left.maker}, who can delete them." * (left.maker not in (None, claim.user))
            plan.warnings.append(
                f"{_title(claim.identity)} has the files of an earlier claim, in volume {left.name}.{whose}"
            )
            return left.name
        stem = re.sub(r"[^A-Za-z0-9_.-]|^[.-]", "_", f"{claim.queue}.{claim.name}")[:56]
        taken = {one.name.lower() for one in known}
        name = next(one for n in itertools.count(1) if (one := stem + f"-{n}" * (n > 1)).lower() not in taken)
        plan.volumes.append(Volume(name, claim=(claim.queue, claim.name), maker=claim.user))
        return name


def must_have_made(caller: Caller, stored: Stored, deed: str) -> None:
    if caller.name != stored.user:
        if not caller.admin:
            raise Forbidden(f"{_title(stored.identity)} belongs to {stored.user}. Only they or an admin can {deed}.")
        caller.note(f"was allowed to {deed}: {_title(stored.identity)} of {stored.user} in {stored.queue}")


def _title(identity: Identity) -> str:
    return f"{kinds.resource(identity.kind)}/{identity.name or identity.generate_name}"
