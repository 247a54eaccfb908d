"""The portal's table: the `RULES` of every portal_*.py beside this file.

A `body` is sent as a form, unless it is bytes. On a GET, `optional` has the keys of the query, for the walk with bad
input. A path's names are those of the native table, with `ref` for the running job.
"""

from importlib import import_module
from pathlib import Path
from urllib.parse import urlencode

from tests.routes import native
from tests.routes.rules import FORM, Table

PARTS = [import_module(f"tests.routes.{path.stem}") for path in sorted(Path(__file__).parent.glob("portal_*.py"))]


def as_form(body):
    return urlencode(body, doseq=True, errors="surrogatepass").encode() if isinstance(body, dict) else body


TABLE = Table(
    {route: rule for part in PARTS for route, rule in part.RULES.items()},
    lambda lab, path: native.names(lab, path) | {"ref": lab.running},
    lambda lab, method, path, status, answer: status,
    encode=as_form,
    kind=FORM,
)
