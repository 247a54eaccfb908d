"""The fields that say on which nodes a pod may run."""

from collections.abc import Callable, Sequence

from corral.backends.kubernetes.capacity.amounts import GPU
from corral.backends.kubernetes.link.connection import Json
from corral.model.affinity import NODE_NAME, Match, Toleration
from corral.model.quantities import MIB
from corral.model.spec import JobSpec

PRODUCT, GPU_MEMORY = "nvidia.com/gpu.product", "nvidia.com/gpu.memory"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"

Products = Callable[[str], Sequence[str]]  # the values of the label PRODUCT that a GPU model such as V100 stands for


def pinned(node: str) -> Json:
    return {"affinity": {"nodeAffinity": _required([(Match(NODE_NAME, "In", (node,)),)])}}


def chosen(spec: JobSpec, wishes: Json, card: str | None, products: Products | None, peers: dict[str, str]) -> Json:
    """For Kubernetes' scheduler. `wishes` is a manifest's affinity, and `card` the resource of its GPUs."""
    always = [Match(NODE_NAME, "NotIn", spec.avoided_nodes)] if spec.avoided_nodes else []
    if spec.gpu_model and card == GPU:
        guessed = ["-".join(model.split()) for model in spec.gpu_model.split(",") if model.strip()]
        always.append(Match(PRODUCT, "In", tuple((products and products(spec.gpu_model)) or guessed)))
    if spec.gpu_memory and card:
        always.append(Match(GPU_MEMORY, "Gt", (str(-(-spec.gpu_memory // MIB) - 1),)))
    always += [Match(NODE_NAME, "In", spec.nodes)] if spec.nodes else []
    terms = [one for term in spec.affinity or [()] for one in _by_node([*term, *always]) if one]

    affinity = {key: dict(value) for key, value in wishes.items() if isinstance(value, dict)}
    affinity.get("nodeAffinity", {}).pop(_REQUIRED, None)
    if terms:
        affinity.setdefault("nodeAffinity", {}).update(_required(terms))
    if spec.spread:
        apart = {"labelSelector": {"matchLabels": peers}, "topologyKey": "kubernetes.io/hostname"}
        anti = affinity.setdefault("podAntiAffinity", {})
        anti[_REQUIRED] = [*anti.get(_REQUIRED, ()), apart]
    fields = {"affinity": {key: one for key, one in affinity.items() if one}, "nodeSelector": dict(spec.node_labels)}
    return {key: value for key, value in fields.items() if value}


def tolerations(wanted: Sequence[Toleration], stated: Json, card: str | None) -> list[Json]:
    """As the manifest has them, where it does, since it may say for how long."""
    written = {_read(entry): entry for entry in stated.get("tolerations", ())}
    usual = [Toleration(name, None, "NoSchedule") for name in (GPU, card) if card]
    return [written.get(one) or _written(one) for one in dict.fromkeys((*wanted, *usual))]


def _read(entry: Json) -> Toleration:
    value = None if entry.get("operator") == "Exists" else entry.get("value", "")
    return Toleration(entry.get("key") or None, value, entry.get("effect") or None)


def _written(one: Toleration) -> Json:
    entry = {"operator": "Exists"} if one.value is None or not one.key else {"operator": "Equal", "value": one.value}
    return entry | {key: value for key, value in (("key", one.key), ("effect", one.effect)) if value}


def _by_node(term: Sequence[Match]) -> list[Sequence[Match]]:
    """Kubernetes takes one name in a match, so a choice of names is a term for each."""
    choices = [match for match in term if match.key == NODE_NAME and match.operator == "In"]
    rest = [match for match in term if match not in choices]
    if not choices:
        return [rest]
    names = [name for name in choices[0].values if all(name in match.values for match in choices)]
    impossible = [Match(NODE_NAME, operator, choices[0].values[:1]) for operator in ("In", "NotIn")]
    return [[*rest, Match(NODE_NAME, "In", (name,))] for name in names] or [impossible]


def _required(terms: Sequence[Sequence[Match]]) -> Json:
    return {_REQUIRED: {"nodeSelectorTerms": list(map(_term, terms))}}


def _term(matches: Sequence[Match]) -> Json:
    term: dict[str, list[Json]] = {}
    for match in matches:
        entry = {"key": match.key, "operator": match.operator}
        if match.key == NODE_NAME and match.operator in ("In", "NotIn"):
            term.setdefault("matchFields", []).extend({**entry, "values": [name]} for name in match.values)
        else:
            entry["key"] = "kubernetes.io/hostname" if match.key == NODE_NAME else match.key
            values = {"values": list(match.values)} if match.values else {}
            term.setdefault("matchExpressions", []).append({**entry, **values})
    return term
