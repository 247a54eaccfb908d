import resource

import pytest

from corral.backends.local.backend import LocalBackend
from corral.backends.local.machine import local_nodes
from corral.config import NodeSettings, Settings
from corral.model.spec import Origin
from corral.service.addresses import Addresses
from corral.service.admission import Admission, Caller, Submission
from corral.service.options import Options
from corral.service.site import Site


@pytest.mark.parametrize(("admin", "asked", "given"), [(False, 5, 0), (False, -5, -5), (True, 5, 5)])
def test_only_an_admin_can_raise_a_priority(tmp_path, request, admin, asked, given):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    request.addfinalizer(lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits))
    backend = LocalBackend(tmp_path, "test", local_nodes([NodeSettings("a", 1000, None)]))
    addresses = Addresses(Settings().notifications)
    admission = Admission(Site(Settings(), backend.nodes, {}, {}), backend, None, None, addresses)
    submission = Submission(Origin("/"), command=("true",), options=Options(priority=asked))
    (job,), warnings = admission.admit(Caller("ada", admin), submission)
    assert (job.spec.priority, len(warnings)) == (given, asked != given)
