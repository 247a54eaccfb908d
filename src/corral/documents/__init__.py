"""From the bytes of a YAML or JSON file to a validated model, with every problem and its line."""

from typing import TYPE_CHECKING

from corral.documents.decoding import MAX_BYTES, decode
from corral.documents.json_parsing import parse_json, starts_as_json
from corral.documents.parsing import parse
from corral.documents.problems import Problem, Unreadable, in_order
from corral.documents.report import Report, quoted_key
from corral.documents.tree import Document, Null, Path
from corral.documents.writing import dump

__all__ = [
    "MAX_BYTES",
    "Document",
    "Flag",
    "Null",
    "OtherKeys",
    "Path",
    "Problem",
    "Report",
    "Section",
    "Text",
    "Unreadable",
    "decode",
    "dump",
    "in_order",
    "or_none",
    "parse",
    "parse_json",
    "parse_whole",
    "quoted_key",
    "scalar",
    "starts_as_json",
    "text_or_list",
    "validate",
    "whole",
]

if TYPE_CHECKING:
    from corral.documents.sections import OtherKeys, Section, validate
    from corral.documents.values import Flag, Text, or_none, parse_whole, scalar, text_or_list, whole
else:

    def __getattr__(name):
        # Loaded on first use: pydantic would triple the time of a command that only decodes a password.
        if name not in __all__:
            raise AttributeError(f"module 'corral.documents' has no attribute {name!r}")
        from corral.documents import sections, values

        return getattr(sections if hasattr(sections, name) else values, name)
