"""`bmod`. The server reads the options."""

from corral.cli.lsf import selection
from corral.cli.lsf.main import FAILED
from corral.cli.terminal import connect, say
from corral.client import Refused


def bmod(words: list[str]) -> int:
    """bmod OPTIONS ID

    The options are bsub's. Of a job that has started, only -J, -P, -g and -W can be changed.
    An array is changed as a whole.
    """
    if len(words) < 2 or words[-1].startswith("-"):
        raise Refused("bmod needs options, and then a job ID. Job not modified.")
    client, code = connect(), 0
    pick = selection.by_id(client, words[-1])
    refs = [] if not pick else [row.ref for row in pick.rows(client)] if pick.elements else [pick.job.ref]
    if not refs:
        raise Refused(f"Job <{words[-1]}>: No matching job found. Job not modified.")
    for ref in refs:
        try:
            changed = client.bmod(ref, words[:-1])
        except Refused as refusal:
            say(f"{str(refusal).rstrip('.')}. Job not modified.")
            code = FAILED
            continue
        for warning in changed.warnings:
            say(f"Warning: {warning}")
        print(f"Parameters of job <{ref}> are being changed")
    return code
