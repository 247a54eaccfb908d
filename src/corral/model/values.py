"""`dataclasses.replace` for the values that every job changes dozens of times on its way, at a tenth of the cost."""

import dataclasses
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

__all__ = ["recast", "replace"]

T = TypeVar("T")


@cache
def _copier(kind: type) -> Callable[[object], Any] | None:
    """Makes a copy that is not frozen yet. None for a class whose making is more than filling its slots.

    A frozen class pays a call for each field, and a subclass that is not frozen a plain assignment. Those must be
    written out to be quick, as `dataclasses` writes out `__init__`.
    """
    fields = dataclasses.fields(kind)
    if hasattr(kind, "__post_init__") or kind.__dictoffset__ or not all(field.init for field in fields):
        return None
    thawed = {"__slots__": (), "__setattr__": object.__setattr__, "__delattr__": object.__delattr__}
    names: dict[str, Any] = {"new": object.__new__, "Thawed": type(kind.__name__, (kind,), thawed)}
    assignments = "".join(f"    copy.{field.name} = value.{field.name}\n" for field in fields)
    exec(f"def copier(value):\n    copy = new(Thawed)\n{assignments}    return copy", names)
    copier: Callable[[object], Any] = names["copier"]
    return copier


def _replace(value: Any, /, **changes: object) -> Any:
    kind: Any = type(value)
    if not ((copier := _copier(kind)) and changes.keys() <= kind.__dataclass_fields__.keys()):
        return dataclasses.replace(value, **changes)
    copy = copier(value)
    for name, changed in changes.items():
        setattr(copy, name, changed)
    copy.__class__ = kind
    return copy


def recast(value: object, kind: type[T]) -> T:
    """A copy as `kind`, a subclass that adds no field."""
    plain: type = kind
    copier = _copier(plain)
    assert copier, f"A {kind.__name__} is more than its slots"
    copy: T = copier(value)
    copy.__class__ = kind
    return copy


if TYPE_CHECKING:
    from dataclasses import replace  # whose fields mypy checks
else:
    replace = _replace
