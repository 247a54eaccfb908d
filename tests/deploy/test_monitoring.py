import json
import re
import subprocess
from pathlib import Path

from corral.model.cluster import NODE_STATES
from corral.model.job import State
from tests.harness import ROOT, need

MONITORING = ROOT / "deploy/monitoring"
PANELS = json.loads((MONITORING / "dashboard.json").read_text())["panels"]


def promtool(*words):
    need("promtool")
    done = subprocess.run(["promtool", *words], text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_rule_fires_when_it_should_and_none_for_a_standby():
    cases = Path(__file__).with_name("rule_cases.yml")
    promtool("check", "config", "--syntax-only", MONITORING / "prometheus.yml")
    promtool("check", "rules", "--lint-fatal", MONITORING / "rules.yml")
    promtool("test", "rules", cases)
    assert all(
        name in cases.read_text() for name in re.findall(r"alert: (\w+)", (MONITORING / "rules.yml").read_text())
    )


def test_every_query_of_the_dashboard_is_promql(tmp_path):
    queries = [
        target["expr"].replace("$__rate_interval", "1m") for panel in PANELS for target in panel.get("targets", ())
    ]
    rules = [{"record": f"query{at}", "expr": query} for at, query in enumerate(queries)]
    assert rules
    (tmp_path / "queries.yml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "queries.yml")


def test_the_panels_tile_the_grid():
    boxes = [panel["gridPos"] for panel in PANELS]
    cells = [(box["y"] + y, box["x"] + x) for box in boxes for y in range(box["h"]) for x in range(box["w"])]
    assert sorted(cells) == [divmod(at, 24) for at in range(len(cells))]


def test_every_column_of_a_table_shows_on_a_laptop():
    """Beside Grafana's menu, a screen of 1,366 pixels has 40 for each step of the grid."""
    tables = [panel for panel in PANELS if panel["type"] == "table"]
    assert tables
    for table in tables:
        columns = table["transformations"][-1]["options"]["renameByName"]
        least = table["fieldConfig"]["defaults"].get("custom", {}).get("minWidth", 150)
        assert len(columns) * least <= table["gridPos"]["w"] * 40, table["title"]


def test_every_state_has_a_colour_of_its_own():
    """Grafana gives colours by the order of names, which makes a node that is down green."""
    for title, states in (
        ("Nodes by state", NODE_STATES),
        ("Unfinished jobs", [one for one in State if not one.final]),
    ):
        (overrides,) = (panel["fieldConfig"]["overrides"] for panel in PANELS if panel["title"] == title)
        named = (one for one in overrides if one["matcher"]["id"] == "byName")
        colours = {one["matcher"]["options"]: one["properties"][0]["value"]["fixedColor"] for one in named}
        assert len({colours[state] for state in states}) == len(states)
