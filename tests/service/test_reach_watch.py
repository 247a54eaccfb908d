import asyncio
from types import SimpleNamespace

import pytest

from corral.config import read_config
from corral.service import reach_watch
from corral.service.reach_watch import LOOKS, ReachWatch


@pytest.mark.parametrize("mode", ["owner", "tenant"])
def test_only_an_outage_that_lasts_is_an_alert_and_it_ends_with_the_outage(mode, monkeypatch):
    looks = [*["refused"] * (LOOKS - 1), None, *["refused"] * (LOOKS + 1), None]
    backend, raised, seen = SimpleNamespace(outage=None), [], []
    alerts = SimpleNamespace(report=raised.append, settle=lambda kind, troubles: raised.clear())

    async def sleep(_):
        seen.append([trouble.tells_admins for trouble in raised[:1]])
        if not looks:
            raise EOFError
        backend.outage = looks.pop(0)

    monkeypatch.setattr(reach_watch, "asyncio", SimpleNamespace(sleep=sleep))
    settings = read_config(f"backend: kubernetes\nkubernetes: {{mode: {mode}}}".encode(), "corral.yaml")
    with pytest.raises(EOFError):
        asyncio.run(ReachWatch(backend, settings, alerts).run())
    assert seen == [[]] * 2 * LOOKS + [[mode == "owner"]] * 2 + [[]]
