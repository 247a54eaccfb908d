"""The base of the reply types: frozen, typed, and made from JSON.

It stands in for `dataclasses`, whose import takes as long as starting Python. Keys that a record does not know are
passed over, so an older client works with a newer server.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self, dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda cls: cls


@dataclass_transform(kw_only_default=True)
class Record:
    def __init__(self, **values: object) -> None:
        self.__dict__.update(values)

    @classmethod
    def fields(cls) -> dict[str, Any]:
        bases = cls.__mro__[: cls.__mro__.index(Record)]
        return {name: kind for base in reversed(bases) for name, kind in base.__annotations__.items()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        if (layout := _layouts.get(cls)) is None:
            fields = cls.fields()
            layout = _layouts[cls] = (list(fields), [field for field in fields.items() if _has_records(field[1])])
        names, nested = layout
        values = dict(zip(names, map(data.get, names), strict=True))
        for name, kind in nested:
            if values[name] is not None:
                values[name] = _read(kind, values[name])
        return cls(**values)

    def to_json(self) -> dict[str, Any]:
        return {name: _write(value) for name, value in self.__dict__.items()}

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is frozen")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.__dict__ == self.__dict__

    __hash__ = None  # type: ignore[assignment]  # records hold lists

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.__dict__.items())})"


_layouts: dict[type, tuple[list[str], list[tuple[str, Any]]]] = {}  # the names of all fields, and those with records


def _has_records(kind: Any) -> bool:
    return hasattr(kind, "from_json") or any(map(_has_records, getattr(kind, "__args__", ())))


def _read(kind: Any, value: Any) -> Any:
    if isinstance(value, list):
        listed = next((one for one in getattr(kind, "__args__", ()) if hasattr(one, "__origin__")), kind)  # or None
        return [_read(listed, item) for item in value]
    if isinstance(value, dict):
        for inner in getattr(kind, "__args__", [kind]):  # X, X | None or list[X]
            if hasattr(inner, "from_json"):
                return inner.from_json(value)
    return value


def _write(value: object) -> object:
    if isinstance(value, list):
        return [_write(item) for item in value]
    return value.to_json() if isinstance(value, Record) else value
