import os
from contextlib import closing

import pytest

from tests.contract.places import Cluster, Local, on_a_real_node
from tests.harness import until

BACKENDS = ["local", "owner", "tenant", *["guest"] * (os.environ.get("CORRAL_GUEST") == "1")]


@pytest.fixture(scope="package", params=BACKENDS)
def shared_place(request, tmp_path_factory):
    root = tmp_path_factory.mktemp(request.param)
    if request.param == "local":
        opened = closing(Local(root))
    elif request.param == "guest":
        opened = on_a_real_node(root)
    else:
        opened = closing(Cluster(root, request.getfixturevalue("control_plane"), request.param))
    with opened as place:
        yield place


@pytest.fixture
def place(shared_place, tmp_path):
    """Every test ends with the check that its jobs have left nothing behind."""
    shared_place.folder = tmp_path
    shared_place.out("server", "start")
    yield shared_place
    shared_place.stop_jobs()
    try:
        until(lambda: not shared_place.remains(), shared_place.patience)
    except AssertionError:
        pytest.fail(f"These are left: {shared_place.remains()}")
