import dataclasses
import pickle
from dataclasses import dataclass, field

import pytest

from corral.model.job import Job, JobId
from corral.model.spec import JobSpec, Role
from corral.model.values import recast, replace

SPEC = JobSpec((Role(command=("true",)),), name="first", secrets={"a": "b"})


@pytest.mark.parametrize(
    ("value", "changes"),
    [(SPEC, {}), (SPEC, {"name": None, "retries": 2}), (Job(JobId(1), SPEC, "ada", 1.0), {"user": "bob"})],
)
def test_a_copy_is_what_the_standard_library_would_make_and_is_frozen(value, changes):
    before, copy = repr(value), replace(value, **changes)
    assert copy == dataclasses.replace(value, **changes) == pickle.loads(pickle.dumps(copy))
    assert type(copy) is type(value)
    assert repr(value) == before
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(copy, dataclasses.fields(copy)[0].name, None)


def test_a_field_that_does_not_exist_is_an_error():
    with pytest.raises(TypeError, match="task_count"):
        replace(SPEC, task_count=2)


def test_a_class_that_does_more_than_fill_its_slots_is_made_in_its_own_way():
    @dataclass(frozen=True, slots=True)
    class Checked:
        size: int

        def __post_init__(self):
            assert self.size > 0, "too small"

    @dataclass(slots=True)
    class Fresh:
        size: int
        seen: list = field(init=False, default_factory=list)

    with pytest.raises(AssertionError, match="too small"):
        replace(Checked(1), size=0)
    (used := Fresh(1)).seen.append(1)
    assert replace(used, size=2).seen == []


def test_a_value_that_is_recast_keeps_its_fields_and_is_frozen():
    class Marked(Job):
        __slots__ = ()

    copy = recast(job := Job(JobId(1), SPEC, "ada", 1.0), Marked)
    assert (type(job), type(copy), dataclasses.astuple(copy)) == (Job, Marked, dataclasses.astuple(job))
    with pytest.raises(dataclasses.FrozenInstanceError):
        copy.user = "bob"
