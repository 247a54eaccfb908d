"""What a form sends, and what it gets back. `forms.js` is the other end."""

import json
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import parse_qs

from fastapi import Depends, Request, Response

from corral.model.errors import Refusal

MAX_FIELDS = 2000


@dataclass(frozen=True, slots=True)
class Fields:
    _values: dict[str, list[str]]

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def raw(self, name: str) -> str:
        return self._values.get(name, [""])[-1]

    def text(self, name: str) -> str:
        return self.raw(name).strip()

    def all(self, name: str) -> list[str]:
        return self._values.get(name, [])


async def _fields(request: Request) -> Fields:
    try:
        text = (await request.body()).decode()
        return Fields(parse_qs(text, keep_blank_values=True, errors="strict", max_num_fields=MAX_FIELDS))
    except ValueError:
        raise Refusal(f"The form is not UTF-8, or has over {MAX_FIELDS:,} fields.") from None


Form = Annotated[Fields, Depends(_fields)]


def done(notice: str = "", go: str | None = None, **more: object) -> Response:
    """The browser shows the notice, on the page `go` or else on its own, which it renews. `token` is kept by it."""
    text = json.dumps({"notice": notice, "go": go, **more})
    return Response(text, headers={"Cache-Control": "no-store"}, media_type="application/json")
