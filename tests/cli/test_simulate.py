import csv

import pytest

TRACE = "job,submit_s,run_s,gpus,user,queue,limit_s\n1,0,100,4,,,100\n2,1,100,12,,,100\n3,2,50,2,,,60\n4,3,50,2,,,500\n"
SIZE = ("--nodes", "2", "--gpus-per-node", "8")


@pytest.fixture
def site(make_site):
    return make_site(None)


def schedule(site, *flags, trace=TRACE):
    figures = site.json("simulate", site.write("trace.csv", trace), "--out", "out.csv", *flags)
    return figures, [tuple(row) for row in csv.reader((site.folder / "out.csv").open())][1:]


def test_fifo_keeps_the_order_and_easy_backfills_by_the_limit_not_the_run_time(site):
    figures, rows = schedule(site, *SIZE, "--policy", "fifo")
    assert rows == [
        ("1", "0", "100", "0"),
        ("2", "100", "200", "0;1"),
        ("3", "200", "250", "0"),
        ("4", "200", "250", "0"),
    ]
    assert {"jobs": 4, "mean_wait_s": 123.5, "max_wait_s": 198, "utilisation": 0.45}.items() <= figures.items()
    for policy in ("easy", "default"):
        assert [row[:2] for row in schedule(site, *SIZE, "--policy", policy)[1]] == [
            ("1", "0"),
            ("3", "2"),
            ("2", "100"),
            ("4", "200"),
        ]
    assert not (site.home / "corral.db").exists()


def test_an_admins_settings_bring_nodes_reclaim_and_refusals(site):
    site.write(
        "site.yaml",
        "nodes: [{name: n, gpus: 8}]\nstop_grace: 10s\nqueues:\n  a: {max_time: 1h}\n  b: {guarantee: {gpus: 4}}",
    )
    trace = "job,submit_s,run_s,gpus,queue,limit_s\nx,0,100,8,unknown,\ny,20,30,4,b,\nz,20,1,1,a,7200\n"
    figures, rows = schedule(site, "--config", "site.yaml", trace=trace)
    assert rows == [("x", "0", "30", "0"), ("y", "30", "60", "0"), ("x", "60", "160", "0")]
    assert (figures["preemptions"], figures["refused"], figures["max_wait_s"]) == (1, 1, 60)


def test_names_stay_text_in_the_page_and_the_csv(site):
    site.write("<b>.csv", "job,submit_s,run_s,gpus\n=1+1,0,10,1\n")
    site.out("simulate", "<b>.csv", *SIZE, "--html", "page.html", "--out", "out.csv")
    page = (site.folder / "page.html").read_text()
    assert (page.count("<svg"), "<b>" in page, "http" in page) == (3, False, False)
    assert site.lines("out.csv")[1] == "'=1+1,0,10,0"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            ["--nodes", "1", "--gpus-per-node", "8"],
            'trace.csv:3: Job "2" needs 12 GPUs, as 2 nodes with 8. The cluster has 1 such.',
        ),
        (["--nodes", "2"], "needs --nodes and --gpus-per-node"),
        ([*SIZE, "--out", "trace.csv"], "would overwrite the input"),
        ([*SIZE, "--html", "no/folder.html"], "cannot write there"),
    ],
)
def test_a_bad_simulation_is_refused(site, flags, message):
    assert message in site.refused("simulate", site.write("trace.csv", TRACE), *flags)
