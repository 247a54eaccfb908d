"""The value of `bsub -gpu`, and LSF's names for GPU models."""

import math
import re
from typing import NamedTuple

from corral.formats.lsf.layout import Amount
from corral.formats.lsf.values import Warn, parse_memory
from corral.model.errors import Refusal, did_you_mean, quoted
from corral.model.spec import MAX_GPUS

# A job has its GPUs to itself, so whatever these say of sharing is met.
_CHOICES = {"mode": ("shared", "exclusive_process", "exclusive_thread"), "j_exclusive": ("yes", "no")}
_IGNORED = {
    "mps": "Corral starts no MPS daemon",
    "gvendor": "choose GPUs with gmodel",
    **dict.fromkeys(("aff", "block", "glink", "gpack", "gtile", "nvlink"), "any free GPUs of a host may be chosen"),
}
_KEYS = ("num", "gmodel", "gmem", "mig", *_CHOICES, *_IGNORED)
# Drivers differ in whether they put the brand in a name, and LSF takes the spaces out of it.
_BRANDS = re.compile(r"nvidia|tesla|geforce|quadro", re.IGNORECASE)
_WORDS = re.compile(
    r"(?:141|144|120|480|96|94|80|48|40|32|24|16|12|8|6|4|3)GB|SXM\d?|PCIE|NVL|HBM\de?|[RG]TX|TITAN|SUPER"
    r"|Ada|Generation|(?<=\d)Ti",
    re.IGNORECASE,
)


class GpuRequest(NamedTuple):
    amount: Amount | None = None
    model: str | None = None
    memory: int | None = None


def parse_gpus(text: str, unit: str, warn: Warn) -> GpuRequest:
    request = GpuRequest()
    for part in filter(None, map(str.strip, [] if text.strip() == "-" else text.split(":"))):
        key, _, value = map(str.strip, part.partition("="))
        if key not in _KEYS or not value:
            hint = did_you_mean(key, _KEYS) if key not in _KEYS else ""
            raise Refusal(f"{quoted(part)} is not a setting.{hint or ' Write it like num=2:mode=exclusive_process.'}")
        if key == "num":
            request = request._replace(amount=parse_gpu_count(value))
        elif key == "gmem":
            request = request._replace(memory=parse_memory(value, unit) or None)
        elif key == "gmodel":
            sized = re.fullmatch(r"(.+)[-#](\d+(?:\.\d+)?[MGT]B?)", value)
            # LSF rounds a model's memory, and a "16G" card has a little less than that.
            least = parse_memory(sized[2], unit) * 9 // 10 >> 20 << 20 if sized else None
            request = GpuRequest(request.amount, gpu_model(sized[1] if sized else value), request.memory or least)
        elif key == "mig":
            raise Refusal(f"{quoted(part)} is not supported: Corral hands out whole GPUs.")
        elif key in _CHOICES and value.lower() not in _CHOICES[key]:
            raise Refusal(f"{quoted(part)} must be {' or '.join(_CHOICES[key][:2])}.")
        elif key in _IGNORED and value.lower() != "no":
            warn(f"{key} is ignored: {_IGNORED[key]}.")
    return request


def parse_gpu_count(text: str) -> Amount:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d{0,9})?)(?:/(task|host))?", text, re.ASCII)
    if not match or float(match[1]) > MAX_GPUS:
        raise Refusal(f"{quoted(text)} is not a number of GPUs. Write it like 4, 4/host or 1/task.")
    return Amount(math.ceil(float(match[1])), "slot" if match[2] == "task" else "host")


def gpu_model(name: str) -> str:
    """Words that a node's name for it has: `TeslaV100_SXM2_32GB` is `V100 SXM2 32GB`."""
    spaced = _WORDS.sub(r" \g<0> ", _BRANDS.sub(" ", name))
    model = " ".join(re.sub(r"[_-]", " ", spaced).split()) or name
    if not re.fullmatch(r"[\w ,.]{1,200}", model):
        raise Refusal(f"{quoted(name)} cannot name a GPU model. Write it like V100 or TeslaV100_SXM2_32GB.")
    return model
