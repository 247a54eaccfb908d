"""`bhist`."""

from corral.cli.lsf import listing, long_form, selection
from corral.cli.lsf.options import is_number, parse
from corral.cli.lsf.rows import tail_of
from corral.cli.terminal import connect, printable
from corral.client import Refused

_HEADER = """Summary of time in seconds spent in various states:
JOBID   USER    JOB_NAME  PEND    PSUSP   RUN     USUSP   SSUSP   UNKWN   TOTAL"""


def bhist(words: list[str]) -> int:
    """bhist [-a] [-d] [-e] [-p] [-r] [-s] [-w | -l | -UF] [-n 0] [-u USER | -u all] [-q QUEUE] [-J NAME]
    [-P PROJECT] [-g GROUP] [-m HOST] [ID | "ID[INDICES]"]...

    Jobs that ended over a day ago are shown by number, or with -n 0.
    """
    options, ids = parse("bhist", words, "a d e p r s w l UF", f"n {selection.FILTERS}")
    if not is_number(logs := options.get("n", "1")):
        raise Refused(f"bhist: -n {logs} is not a number.")
    rows, _ = listing.find(connect(), options, ids, ever=int(logs) != 1)
    if not rows:
        raise Refused("No matching job found")
    if "l" in options or "UF" in options:
        for position, row in enumerate(rows):
            if position:
                print(long_form.RULE)
            long_form.show(long_form.past(row), wrap="UF" not in options)
        return 0
    print(_HEADER)
    for row in rows:
        user, name, times = row.job.user, printable(row.name).replace("\n", ";"), row.times().values()
        who = f"{user:<7} {name:<9}" if "w" in options else f"{user:<7.7} {tail_of(name, 9):<9}"
        print(f"{row.job.id:<7} {who} {' '.join(f'{length:<7}' for length in times)} {sum(times)}")
    return 0
