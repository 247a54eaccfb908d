"""The values of a pod that only its cluster has: facts of the kubelet's, and the namespace's own Secrets."""

import os
from dataclasses import replace

from corral.model.pods import Container, GivenFile, Giver, Shelf, Source, Variable
from corral.service.pod_contents import Contents

_KINDS = {Giver.SECRET: "Secret", Giver.CONFIG: "ConfigMap"}
_OF_THE_NODE = ("spec.nodeName", "status.podIP", "status.podIPs", "status.hostIP", "status.hostIPs")


class Loans:
    """Each such value is a token meanwhile, which no user can guess, so that `$(NAME)` carries it along."""

    def __init__(self, contents: Contents, in_pod: bool, trusted: bool) -> None:
        self._contents, self._in_pod, self._may_borrow = contents, in_pod, in_pod and trusted
        self.late: dict[str, Source] = {}

    def variables(self, container: Container) -> tuple[Container, tuple[Variable, ...]]:
        """The container with what Corral can fill in, and the variables whose very names only the cluster knows."""
        own, whole = [], []
        for variable in container.variables:
            source = variable.source
            if self._is_borrowed(source) and source.key is None:
                whole.append(variable)
            elif self._is_borrowed(source) or (
                self._in_pod and source.giver is Giver.TASK and source.key in _OF_THE_NODE
            ):
                self.late[token := os.urandom(16).hex()] = source
                own.append(Variable(variable.name, Source(Giver.TEXT, key=token)))
            else:
                own.append(variable)
        return replace(container, variables=tuple(own)), tuple(whole)

    def files(self, shelf: Shelf) -> tuple[Shelf, tuple[GivenFile, ...]]:
        borrowed = tuple(file for file in shelf.files if self._is_borrowed(file.source))
        return replace(shelf, files=tuple(file for file in shelf.files if file not in borrowed)), borrowed

    def logins(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in names if self._is_borrowed(Source(Giver.SECRET, name)))

    def _is_borrowed(self, source: Source) -> bool:
        kind = _KINDS.get(source.giver)
        return bool(self._may_borrow and kind and self._contents.bundle(kind, source.name) is None)
