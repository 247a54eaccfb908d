from corral.formats import job_files, job_variables
from corral.model.job import Job, JobId, Placement, Task, TaskKey


def placed(spec, id, **nodes):
    keys = {node: TaskKey(id, 1, *place) for node, place in nodes.items()}
    tasks = tuple(Task(key, Placement(node, "10.0.0.1", 1), 0.0) for node, key in keys.items())
    return Job(id, spec, "ada", 0.0, tasks=tasks)


def test_a_script_knows_its_job_and_its_hosts_with_its_own_first(bsub):
    spec = bsub("-J a[1-9:2] -q long -n 5 -R span[ptile=2] -o o.%J.%I -cwd sub").spec
    job = placed(spec, JobId(7, 3), x=("last", 0), y=("main", 1), z=("main", 0))
    expected = {
        "LSB_JOBID": "7",
        "LSB_JOBINDEX": "3",
        "LSB_JOBINDEX_END": "9",
        "LSB_JOBINDEX_STEP": "2",
        "LSB_JOBNAME": "a[3]",
        "LSB_QUEUE": "long",
        "LSB_HOSTS": "z z y y x",
        "LSB_MCPU_HOSTS": "z 2 y 2 x 1 ",
        "LSB_DJOB_NUMPROC": "5",
        "LSB_OUTPUTFILE": "o.7.3",
        "LS_SUBCWD": "/w",
        "LS_EXECCWD": "/w/sub",
    }
    assert job_variables(job, "/w").items() >= expected.items()
    assert job_files(job) == dict.fromkeys(("LSB_DJOB_HOSTFILE", "LSB_DJOB_RANKFILE"), "z\nz\ny\ny\nx\n")


def test_a_list_of_hosts_too_long_for_a_variable_is_left_out(bsub):
    found = job_variables(placed(bsub("-n 100000").spec, JobId(7), node=("main", 0)), "/w")
    assert (found.get("LSB_HOSTS"), found["LSB_MCPU_HOSTS"], found["LSB_JOBINDEX"]) == (None, "node 100000 ", "0")


def test_a_job_of_another_format_has_no_files(job_of):
    assert job_files(placed(job_of("run: a"), JobId(7), node=("main", 0))) == {}
