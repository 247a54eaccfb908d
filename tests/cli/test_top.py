import pytest
from rich.cells import cell_len
from rich.console import Console

from corral.cli.top_screen import View, draw
from corral.wire.overview import Overview

AT = "2026-01-01T12:00:00.000000Z"
SIZE = {"gpus": 4, "cpus": 32, "memory_mb": 2**18}


def overview():
    nodes = [{"name": f"node{at}", "state": "ready", "free_gpus": 1} | SIZE for at in range(300)]
    nodes[250] |= {"state": "closed", "down": True, "drain_reason": "not\nready"}
    task = {"queue": "normal", "state": "running", "placed_at": AT, "gpus": [0, 2], "cpus": 2, "memory_mb": 0}
    tasks = [
        task
        | {
            "job": str(at),
            "name": "\u5b66\u7fd2[red]\x1b[2J" * 9,
            "user": "bo",
            "node": f"node{at}",
            "host": f"node{at}",
        }
        for at in range(300)
    ]
    tasks[0] |= {"gpu_percent": [100, 35], "user": "ada"}
    tasks[1] |= {"idle": True}
    queue = {
        "name": "normal",
        "running": 300,
        "waiting": 100_000,
        "closed": False,
        "used": SIZE,
        "guarantee": SIZE,
        "max": SIZE,
    }
    return Overview.from_json({"at": AT, "nodes": nodes, "queues": [queue], "tasks": tasks, "alerts": ["Full"] * 9})


def screen(keys=b"", width=120, height=40):
    picture, _ = draw(overview(), View("ada").after(keys or b"1", height), "", width, height)
    console = Console(width=width, color_system=None)
    with console.capture() as captured:
        console.print(picture)
    return captured.get().splitlines()


@pytest.mark.parametrize(("width", "height"), [(200, 60), (80, 24), (40, 12), (5, 2), (1, 1)])
def test_the_screen_is_filled_and_never_overrun(width, height):
    lines = screen(width=width, height=height)
    assert len(lines) == height
    assert all(cell_len(line) <= width and line.isprintable() for line in lines)


def test_nodes_in_trouble_come_first_and_a_map_shows_each_gpu():
    rows = [line.split()[:5] for line in screen(b"3") if line.startswith("node")]
    assert rows[:3] == [
        ["node250", "down", "2/4", "##.x", "-"],
        ["node0", "ready", "2/4", "93.x", "68%"],
        ["node1", "ready", "2/4", "__.x", "-"],
    ]


def test_the_map_has_each_gpu_of_pods_that_all_count_from_zero():
    whole = overview().to_json()
    pods = [{"gpus": [0, 1], "gpu_percent": [90]}, {"gpus": [0], "gpu_percent": [20]}]
    whole |= {"nodes": whole["nodes"][:1], "tasks": [whole["tasks"][0] | pod for pod in pods]}
    picture, _ = draw(Overview.from_json(whole), View("ada").after(b"3", 40), "", 120, 40)
    with (console := Console(width=120, color_system=None)).capture() as captured:
        console.print(picture)
    assert " 9#2. " in captured.get()


def test_keys_scroll_to_the_end_and_no_further_and_pick_ones_own_jobs():
    assert screen(b"3G\x1b[B")[-2].startswith("node299")
    assert [line.split()[0] for line in screen(b"\t\t\tm") if " running " in line] == ["0"]
    assert View("ada").after(b"jq", 24) is None
