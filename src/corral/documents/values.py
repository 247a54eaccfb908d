"""The kinds of value that a field can hold: how each is read from its text, and its JSON Schema.

A refusal here continues a sentence that starts with the field's name.
"""

import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import GetPydanticSchema, TypeAdapter, ValidationInfo
from pydantic_core import core_schema

from corral.documents.syntax import QUOTE_IT
from corral.model.errors import Refusal, quoted

# The context of a second validation, in which a bad value gives way to a stand-in so that checking can go on.
FORGIVING = object()

TEXT_SCHEMA: dict[str, Any] = {"type": ["string", "number", "boolean", "null"]}

MAPPING_FOR_TEXT = f'must be text, but its ": " or its braces make it a mapping. {QUOTE_IT}'

_WHOLE = re.compile(r"([+-]?)(\d+)(?:\.0*)?", re.ASCII)
_FLAGS = {"true": True, "false": False}


def _kind(read: Callable[[object, ValidationInfo], object], schema: dict[str, Any]) -> GetPydanticSchema:
    return GetPydanticSchema(
        lambda _type, _handler: core_schema.with_info_plain_validator_function(read),
        lambda _core, _handler: dict(schema),
    )


def scalar(parse: Callable[[str], object], **schema: Any) -> GetPydanticSchema:
    """A field that `parse` reads from its text, and that `schema` describes."""

    def read(value: object, _info: ValidationInfo) -> object:
        if not isinstance(value, str):
            raise Refusal(f"must be a single value, not {'a list' if isinstance(value, list) else 'a mapping'}.")
        return parse(str(value))

    return _kind(read, schema or TEXT_SCHEMA)


def or_none(parse: Callable[[str], object]) -> GetPydanticSchema:
    """`none` turns it off, also where a default or a preset has set it."""
    return scalar(lambda text: None if text.lower() == "none" else parse(text))


def parse_whole(text: str, least: int, most: int) -> int:
    match = _WHOLE.fullmatch(text.strip())
    if not match:
        raise Refusal(f"{quoted(text)} is not a whole number.")
    number = int(match[1] + (match[2].lstrip("0")[:30] or "0"))  # thirty digits are out of any range
    return in_range(number, text, least, most)


def in_range(number: int, text: str, least: int, most: int) -> int:
    """`text` is how the number was written."""
    if number < least:
        raise Refusal(f"{quoted(text)} is too small. The least is {least:,}.")
    if number > most:
        raise Refusal(f"{quoted(text)} is too large. The most is {most:,}.")
    return number


def whole(least: int, most: int) -> GetPydanticSchema:
    return scalar(
        lambda text: parse_whole(text, least, most),
        type=["integer", "string"],
        minimum=least,
        maximum=most,
        pattern=r"^\s*[+-]?\d+(\.0*)?\s*$",
    )


def _parse_flag(text: str) -> bool:
    if text.lower() not in _FLAGS:
        raise Refusal(f"{quoted(text)} is neither true nor false.")
    return _FLAGS[text.lower()]


def _read_text(value: object, info: ValidationInfo) -> str:
    """Text may be a password, so no refusal quotes it."""
    if isinstance(value, str) and "\0" not in value:
        return str(value)
    if info.context is FORGIVING:
        return ""
    if isinstance(value, str):
        raise Refusal("has a NUL character, which no program can be given.")
    if isinstance(value, list):
        raise Refusal("must be text, not a list. If the brackets are part of the text, put it in quotes.")
    raise Refusal(MAPPING_FOR_TEXT)


Flag = Annotated[
    bool, scalar(_parse_flag, type=["boolean", "string"], pattern="^([Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee])$")
]
Text = Annotated[str, _kind(_read_text, TEXT_SCHEMA)]

_TEXTS = TypeAdapter(list[Text])


def text_or_list() -> GetPydanticSchema:
    """A field that holds a `str` or a `list[str]`."""

    def read(value: object, info: ValidationInfo) -> object:
        if isinstance(value, list):
            return _TEXTS.validate_python(value, context=info.context)
        return _read_text(value, info)

    return _kind(read, {"type": ["string", "array", "number", "boolean"], "items": TEXT_SCHEMA})
