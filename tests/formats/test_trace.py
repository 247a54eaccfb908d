import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.documents import Unreadable
from corral.formats.trace import read_trace

CLEAN = "job,submit_s,run_s,gpus,user,queue,limit_s\na,0,1265.5,1,José,,3600\nb,1200000,60,16,,q,\n"
JOBS = [("a", 0, 1265.5, 1, "José", "", 3600), ("b", 1200000, 60, 16, "", "q", None)]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("cp1252"),
        ("October, 2017\n\n" + CLEAN.replace("\nb", "\n,,,,,,\n\nb")).encode(),
        "sep=;\nJob;Submit (s);RUN_S;GPUs;User;Queue;Limit s;\n"
        "a;0;1.265,5;1;José;;3.600;\nb;1.200.000;60;16,0;;q;;".encode(),
        "gpus, job, run_s, submit_s, limit_s, user, queue, note\n"
        '1, a, "1,265.5", 0, "3,600", José\n16,b,60,1.2E+06,,,q,x'.encode(),
    ],
)
def test_a_trace_saved_by_a_spreadsheet_reads_like_a_clean_one(data):
    assert [job[:-1] for job in read_trace(data)] == JOBS


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "The header lacks job, submit_s, run_s, gpus"),
        ("job,submit_s,run_s,gpus\n", 1, "no jobs"),
        ("job,submit_s,run_s,gpus,limits_s\na,0,1,1,5", 1, 'Did you mean "limit_s"?'),
        ("job,submit_s,run_s,gpus\n\na,0,-1,1", 3, 'run_s "-1" is not a number of seconds'),
        ("job,submit_s,run_s,gpus\na,nan,1,1", 2, "is not a number"),
        ("job,submit_s,run_s,gpus\na,0,1,1.5", 2, "not a whole number"),
        ("job,submit_s,run_s,gpus\na,0,1,1\na,0,1,1", 3, "is on line 2 too"),
        ("job,submit_s,run_s,gpus\na,0,1,265,1", 2, "more cells"),
        ("job;submit_s;run_s;gpus\na;0;1.265;1", 2, "may have decimals or thousands"),
        ('job,submit_s,run_s,gpus\n"a,0,1,1\nb,0,1,1', 2, "does not close"),
    ],
)
def test_a_fault_is_named_with_its_line(text, line, words):
    with pytest.raises(Unreadable) as caught:
        read_trace(text.encode())
    (problem,) = caught.value.problems
    assert (problem.line, words in problem.message) == (line, True)


@given(st.integers(0, len(CLEAN)), st.integers(0, 8), st.text('0123456789,.;"\n\0e-² \t', max_size=6))
def test_a_damaged_trace_is_read_or_refused(at, cut, noise):
    try:
        jobs = read_trace((CLEAN[:at] + noise + CLEAN[at + cut :]).encode())
    except Unreadable as fault:
        jobs = []
        assert fault.problems  # noqa: PT017
    assert all(job.submit >= 0 and job.run >= 0 and job.gpus >= 0 for job in jobs)
