from corral.formats import job_variables, task_variables
from corral.model.job import Job, JobId, Placement, Task, TaskKey
from corral.model.spec import JobSpec, Role

ROLES = (
    Role("param_server", script="x", millicpus=1500, memory=2**30, min_failed=None),
    Role("worker", script="x", replicas=2, gpus=4, shared_memory=2**26, min_succeeded=2),
)


def task(role, index, address, **ports):
    return Task(TaskKey(JobId(1), 1, role, index), Placement("node", address, 999, ports=ports), 0.0)


SERVER = task("param_server", 0, "10.0.0.1", grpc=(11, 12), ssh=(13,), http=(14,))
WORKERS = (task("worker", 1, "10.0.0.3", ssh=(33,), http=(34,)), task("worker", 0, "10.0.0.2", ssh=(23,), http=(24,)))


def variables(own, *peers, names=("openpai",)):
    job = Job(JobId(1), JobSpec(ROLES, "trial", "normal", variables=names), "ada", 0.0, tasks=(*peers, own))
    return job_variables(job, "/folder") | task_variables(job, own)


def test_a_job_that_asks_for_none_gets_none():
    assert variables(SERVER, names=()) == {}


def test_a_task_knows_its_job_its_peers_and_itself_with_underscores_in_role_names():
    expected = {
        "PAI_JOB_NAME": "ada~trial",
        "PAI_USER_NAME": "ada",
        "PAI_VIRTUAL_CLUSTER": "normal",
        "PAI_WORK_DIR": "/folder",
        "PAI_JOB_TASK_COUNT": "3",
        "PAI_TASK_ROLE_COUNT": "2",
        "PAI_TASK_ROLE_LIST": "param_server,worker",
        "PAI_TASK_ROLE_INSTANCES": "param_server:0,worker:0,worker:1",
        "PAI_TASK_ROLE_TASK_COUNT_worker": "2",
        "PAI_RESOURCE_param_server": "0,2,1024,0",
        "PAI_RESOURCE_worker": "4,1,0,64",
        "PAI_MIN_FAILED_TASK_COUNT_param_server": "-1",
        "PAI_MIN_SUCCEEDED_TASK_COUNT_worker": "2",
        "PAI_HOST_IP_param_server_0": "10.0.0.1",
        "PAI_HOST_IP_worker_1": "10.0.0.3",
        "PAI_param_server_0_grpc_PORT": "11,12",
        "PAI_PORT_LIST_worker_0_ssh": "23",
        "PAI_TASK_ROLE_worker_HOST_LIST": "10.0.0.2:24,10.0.0.3:34",
        "PAI_CURRENT_TASK_ROLE_NAME": "param_server",
        "PAI_CURRENT_TASK_ROLE_CURRENT_TASK_INDEX": "0",
        "PAI_CURRENT_CONTAINER_IP": "10.0.0.1",
        "PAI_CONTAINER_HOST_PORT": "14",
        "PAI_CONTAINER_SSH_PORT": "13",
        "PAI_CONTAINER_HOST_grpc_PORT_LIST": "11,12",
        "PAI_CONTAINER_HOST_PORT_LIST": "grpc:11,12;ssh:13;http:14;",
    }
    found = variables(SERVER, *WORKERS)
    assert {name: found[name] for name in expected} == expected


def test_peers_that_are_not_placed_yet_have_no_address():
    found = variables(SERVER)
    assert (found["PAI_TASK_ROLE_worker_HOST_LIST"], found["PAI_TASK_ROLE_TASK_COUNT_worker"]) == ("", "2")
    assert "PAI_HOST_IP_worker_0" not in found


def test_the_tasks_own_port_stands_in_for_ssh_and_http():
    found = variables(task("worker", 1, "10.0.0.3"))
    assert (found["PAI_CONTAINER_SSH_PORT"], found["PAI_TASK_ROLE_worker_HOST_LIST"]) == ("999", "10.0.0.3:999")
