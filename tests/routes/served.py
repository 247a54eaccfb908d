"""The routes of the application that a server runs, found by going down from its gate."""

from unittest.mock import MagicMock

from fastapi.routing import iter_route_contexts
from starlette.routing import Mount, Route, Router, WebSocketRoute

from corral.api.application import create_application
from corral.api.gate import Gate
from corral.api.peers import Front
from corral.portal.wing import portal_wing


def assembled():
    parts = MagicMock(), Front(None, ()), "http://x"
    return create_application(*parts, None, None, portal_wing(*parts))


def routes_of(app, prefix=""):
    """As "METHOD /whole/{path}" or "STREAM ...". What cannot be looked into is "ANY ...", so it needs a row too."""
    if isinstance(app, Gate):
        for wing in app._wings:  # a wing's routes have the whole path
            yield from (f"ANY {wing.prefix}" if one == "ANY /" else one for one in routes_of(wing.app))
    elif hasattr(app, "_build"):  # loaded on first use
        yield from routes_of(app._build(), prefix)
    elif isinstance(router := getattr(app, "router", app), Router):
        for route in iter_route_contexts(router.routes):
            yield from _operations(route, f"{prefix}{route.path or ''}")
        if any(getattr(router, "_iter_low_priority_routes", tuple)()):  # FastAPI's `frontend`
            yield f"ANY {prefix}/{{file}}"
    else:
        yield f"ANY {prefix}/"


def _operations(route, path):
    match route.original_route:
        case Mount():
            return routes_of(route.app, path)
        case WebSocketRoute():
            return [f"STREAM {path}"]
        case Route() if route.methods:
            return [f"{method} {path}" for method in route.methods if method != "HEAD" or "GET" not in route.methods]
    return [f"ANY {path}"]
