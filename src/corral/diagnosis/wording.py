"""A rule's message and advice, filled in with the facts of a case."""

import re

from corral.diagnosis.case import Case
from corral.diagnosis.lines import clause, shorten
from corral.diagnosis.table import Rule, signal_name
from corral.model.findings import Finding
from corral.model.job import Cause
from corral.model.quantities import format_duration, round_size


def word(rule: Rule, case: Case, line: str | None = None, telling: bool = False) -> Finding:
    """`line` is the evidence. If it is `telling`, the message may quote it as the cause."""
    exit, role, text = case.exit, case.role, line or ""
    detail = clause(exit.detail)
    quote = clause(text.removeprefix("what():"), 160, ".:") if telling else ""
    facts = {
        "code": exit.code,
        "signal": signal_name(exit.code),
        "failed": f"exited with {exit.code}" if exit.cause is Cause.EXITED and exit.code is not None else "failed",
        "error": f": {quote}." if quote else ".",
        "mend": "Mend that error. The log shows where it arose." if quote else "The end of its log should say why.",
        "detail": detail or "no reason is known",
        "detail_or_missing": detail or "a program was not found",
        "detail_or_denied": detail or "a program could not be run",
        "of_time_limit": f" of {format_duration(case.time_limit)}" if case.time_limit else "",
        "memory": _use("Its memory", exit.peak_memory, role.memory),
        "disk": _use("Its files", exit.peak_disk, role.disk),
        "image": f"the image {role.image}" if role.image else "its image",
        "path_owner": "in the image" if role.image else "of the shell that you submit from",
        "install_where": "in the image" if role.image else "in the environment that the job runs in",
        "module": _named("module", r"No module named '?([\w.]{1,100})|requires the (\S{1,60}) library", text),
        "library": _named("library", r"([^\s:/'\"]{1,100}+): cannot open shared", text),
        "more_shared_memory": _more_shared_memory(case),
        "gpus_given": _gpus_given(case),
        "reach_cuda": _reach_cuda(case),
    }
    evidence = shorten(text) or None
    return Finding(rule.code, rule.message.format_map(facts), rule.advice.format_map(facts), evidence, rule.blame)


def _use(what: str, peak: int | None, asked: int | None) -> str:
    used = f" {what} peaked at {round_size(peak)}." if peak else ""
    return f"{used} It asked for {round_size(asked)}." if asked else used


def _named(kind: str, pattern: str, text: str) -> str:
    found = re.search(pattern, text) if text else None
    return f"the {kind} {shorten(found[found.lastindex or 0])}" if found else f"a {kind} that it needs"


def _more_shared_memory(case: Case) -> str:
    if not case.role.image:
        return "Use fewer data loader workers, and see what fills the node's /dev/shm."
    now = f"more than {round_size(case.role.shared_memory)}" if case.role.shared_memory else "a size such as 8Gi"
    return f"Set `shared_memory:` in the job file to {now}, or use fewer data loader workers."


def _gpus_given(case: Case) -> str:
    if not case.role.gpus:
        return "It asked for no GPU, so it sees none. Ask for one with --gpus 1."
    return f"It has {case.role.gpus}, numbered from 0. Start no more processes than that, or ask for more with --gpus."


def _reach_cuda(case: Case) -> str:
    advice = [] if case.role.gpus else [_gpus_given(case)]
    if case.library_path is not None:
        searched = [folder.rstrip("/") for folder in case.library_path.split(":") if folder]
        advice += [
            f"Add {folder} to LD_LIBRARY_PATH: {library} is there."
            for library, folder in case.cuda_folders.items()
            if folder.rstrip("/") not in searched
        ]
        advice += [
            f"Take {folder} out of LD_LIBRARY_PATH: its libraries are only for linking."
            for folder in searched
            if folder.endswith("/stubs")
        ]
    where = "in its container" if case.role.image else "on the node"
    return " ".join(advice) or (
        f"Check that the job leaves CUDA_VISIBLE_DEVICES as Corral set it, and that nvidia-smi works {where}. "
        "`corral doctor` checks the driver."
    )
