"""What the account must be allowed to do in the cluster, and what each lack costs. The chart grants just these."""

from dataclasses import dataclass

from corral.backends.kubernetes.link.connection import CLAIMS, EVENTS, JOBS, NODES, PODS, QUOTAS, SECRETS, SERVICES
from corral.backends.kubernetes.metering import GROUP as METRICS

_FOLLOW, _ENTER = ("list", "watch"), ("create", "get")
_KEEP = ("create", "get", "list", "patch", "delete")
_OWN = (*_KEEP, "watch")


@dataclass(frozen=True, slots=True)
class Right:
    resource: str
    verbs: tuple[str, ...]
    cost: str  # a sentence
    vital: bool = False
    everywhere: bool = False  # and not only in the namespace
    group: str = ""


def rights(tenant: bool) -> tuple[Right, ...]:
    shared = (
        Right(PODS, _OWN, "No job can run.", vital=True),
        Right(SECRETS, _KEEP, "No job can run that has secrets, files or a registry login.", vital=True),
        Right(SERVICES, _KEEP, "No job of several tasks can run."),
        Right(f"{PODS}/log", ("get",), "Jobs have no logs, and debug holds go unnoticed.", vital=True),
        Right(f"{PODS}/exec", _ENTER, "Uploads, exec, ssh, cp, suspend, GPU use and the files of volumes do not work."),
        Right(f"{PODS}/attach", _ENTER, "Interactive jobs do not work."),
        Right(f"{PODS}/portforward", _ENTER, "corral forward does not work."),
        Right(EVENTS, _FOLLOW, "corral why cannot tell all that keeps a pod from starting."),
        Right(CLAIMS, _OWN, "Volumes do not work."),
        Right("configmaps", ("get",), "A manifest cannot name a ConfigMap that was made with kubectl."),
        Right(PODS, ("list",), "Jobs have no plots of their CPU and memory use.", group=METRICS),
    )
    if tenant:
        return (
            *shared,
            Right(JOBS, ("create", "get", *_FOLLOW, "delete"), "No batch job can run.", vital=True, group="batch"),
            Right(QUOTAS, _FOLLOW, "Jobs over the quota wait in Kubernetes, and not in Corral's order."),
            Right(NODES, _FOLLOW, "A job that fits no node waits, and is not refused.", everywhere=True),
        )
    blind = "The server does not start. With rights in one namespace alone, set kubernetes.mode: tenant."
    return (*shared, *(Right(kind, _FOLLOW, blind, vital=True, everywhere=True) for kind in (NODES, PODS)))
