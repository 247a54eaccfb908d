"""What a tenant is shown, where a quota stands for the nodes."""

import re

from tests.harness import until
from tests.openpai import Pai
from tests.system.test_kubectl import claim, config, deployment, job, secret, text


def headings(table):
    return re.split(r" {3,}", table.partition("\n")[0])


def test_get_has_kubectls_columns_and_makes_up_no_node_address_or_total(cluster_site):
    site = cluster_site("tenant", nodes="paper", quota={"requests.nvidia.com/gpu": "16"})
    made = text(job("big", gpus=16), deployment("d", "true"), claim("c"), secret("s"), config("m"))
    site.out("apply", "-f", "-", input=made)
    idle = deployment("d", "true")
    idle["spec"]["replicas"] = 0
    for one in (idle, secret("s"), config("m")):
        site.kubectl("create", "-f", "-", input=text(one))
    until(lambda: site.objects("jobs") and site.objects("pods") and site.objects("persistentvolumeclaims"))
    for kind in ("pods", "jobs", "deploy", "pvc", "secrets", "cm", "nodes", "ns"):
        real = headings(site.kubectl("get", kind, "-o", "wide"))
        assert headings(site.out("get", kind, "-o", "wide"))[: len(real)] == real

    (pod,) = site.client.objects("pods", selector="job-name=big").objects
    assert (pod.wide["NODE"], pod.wide["IP"]) == ("<none>", "<none>")
    until(lambda: site.client.why("big").reason.message.endswith("2 Insufficient nvidia.com/gpu."))
    assert "Scheduled" not in site.out("describe", "job", "big")
    assert "only a namespace" in site.refused("node", "drain", "a")
    assert "use kubectl" in site.run("get", "pvc", "other").stderr
    total = Pai.of(site.person()).get("/v2/virtual-clusters/default")["resourcesTotal"]
    assert (total["gpu"], total["cpu"] < 10) == (16, True)
