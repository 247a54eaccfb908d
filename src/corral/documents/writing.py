"""From plain values to tidy YAML that reads back the same."""

import io
from collections.abc import Mapping, Sequence

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from corral.documents.decoding import MAX_BYTES


def dump(documents: Sequence[Mapping[str, object]]) -> str:
    """Keys whose value is None or an empty collection are left out. A tuple goes on one line, a list on several."""
    yaml = YAML(pure=True)
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 16 * MAX_BYTES  # a folded command is hard to read and to copy
    stream = io.StringIO()
    yaml.dump_all([_styled(document) for document in documents], stream)
    return stream.getvalue()


def _styled(value: object, inline: bool = False) -> object:
    if isinstance(value, Mapping):
        entries = ((_styled(key, inline=True), _styled(item)) for key, item in value.items())
        return {key: item for key, item in entries if item not in (None, {}, [])}
    if isinstance(value, list):
        return [_styled(item) for item in value]
    if isinstance(value, tuple):
        items = CommentedSeq(_styled(item, inline=True) for item in value)
        items.fa.set_flow_style()
        return items
    if not isinstance(value, str):
        return value
    # A block cannot hold escapes, and the emitter misjudges the indentation of one that starts with white space.
    if (
        "\n" in value
        and not inline
        and not value[0].isspace()
        and "".join(value.split("\n")).expandtabs().isprintable()
    ):
        return LiteralScalarString(value)
    if not value.isprintable() or (inline and value.startswith(("?", ":"))):
        return DoubleQuotedScalarString(value)
    return value
