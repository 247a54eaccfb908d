"""The keys of a native job file, for the reader and as a JSON Schema for editors."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import Field

from corral.documents import Flag, Section, Text, parse_whole, scalar, text_or_list, whole
from corral.formats.lsf.dependencies import parse_condition
from corral.formats.lsf.values import parse_group
from corral.formats.rules import MAX_THRESHOLD, parse_queue_name
from corral.model.affinity import Match, Toleration, parse_match, parse_toleration
from corral.model.conditions import Condition
from corral.model.errors import Refusal, quoted
from corral.model.indices import ArraySpec, parse_array
from corral.model.quantities import parse_cpus, parse_size, parse_time_limit
from corral.model.spec import (
    IDENTIFIER,
    MAX_GPUS,
    MAX_PLATFORM_RETRIES,
    MAX_PORTS,
    MAX_PRIORITY,
    MAX_RETRIES,
    MAX_TASKS,
    Mount,
    VolumeMount,
    parse_disk,
    parse_hold,
    parse_job_name,
    parse_mount,
    parse_path,
    parse_project,
)
from corral.model.volumes import parse_volume_mount

NEVER = "never"
ALL, NONE = "all", "none"


def _parse_threshold(text: str) -> int | None:
    return None if text.lower() in (NEVER, "null", "~", "") else parse_whole(text, 1, MAX_THRESHOLD)


def _parse_moment(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None or not 1970 < moment.year < 9999:
        raise Refusal(f"{quoted(text)} is not a time with its zone. Write it like 2030-01-31T20:00+01:00.")
    return moment.timestamp()


def _key(description: str, default: Any = None, **schema: Any) -> Any:
    return Field(default, description=description, json_schema_extra=schema or None)


_NAMED = {"pattern": f"^{IDENTIFIER.pattern}$"}

Size = Annotated[int, scalar(parse_size, type=["string", "integer"], minimum=0, maximum=0, examples=["32Gi", "512Mi"])]
Cpus = Annotated[int, scalar(parse_cpus, type=["number", "string"], exclusiveMinimum=0, examples=[8, 0.5, "500m"])]
TimeLimit = Annotated[float, scalar(parse_time_limit, type="string", examples=["45m", "1h30m", "2d"])]
Threshold = Annotated[int | None, scalar(_parse_threshold, type=["integer", "string", "null"], minimum=1)]
Retries = Annotated[int, whole(0, MAX_RETRIES)]
Array = Annotated[ArraySpec, scalar(parse_array, type=["string", "integer"], examples=["1-100%10", "0-20:2"])]
Term = list[Annotated[Match, scalar(parse_match, type="string", examples=["rack In 1 2", "spot DoesNotExist"])]]
Tolerated = Annotated[Toleration, scalar(parse_toleration, type="string", examples=["reserved=vision:NoSchedule"])]
FilePath = Annotated[str, scalar(parse_path)]
TextOrList = Annotated[str | list[str], text_or_list()]


class LoginSection(Section):
    """How to log in to an image's registry."""

    private = True

    registry: Text | None = _key("The registry's host, with its port if it has one.")
    username: Text | None = _key("The user's name at the registry.")
    password: Text | None = _key("Best given as ${{ secrets.NAME }}.")


class RoleSection(Section):
    """Identical tasks."""

    keeps_null = ("min_failed",)

    run: TextOrList | None = _key("Text is a bash script. A list is a program and its arguments, with no shell.")
    replicas: Annotated[int, whole(1, MAX_TASKS)] | None = _key("How many tasks run the command. Default: 1.")
    gpus: Annotated[int, whole(0, MAX_GPUS)] | None = _key("GPUs for each task. Default: 0.")
    cpus: Cpus | None = _key("CPUs for each task. Default: 1.")
    memory: Size | None = _key("Memory for each task, with a unit.")
    ports: dict[str, Annotated[int, whole(1, MAX_PORTS)]] | None = _key(
        "Free ports for each task: how many under each name.", propertyNames=_NAMED
    )
    min_failed: Threshold = _key('This many failed tasks fail the job, or "never". Default: 1.', default=1)
    min_succeeded: Threshold = _key("This many succeeded tasks end the job well. Default: it waits for all tasks.")
    task_retries: Retries | None = _key("How often a failed task restarts alone. Needs gang: false.")
    renews: Flag | None = _key("Whether a task starts again whenever it ends. Needs gang: false.")
    image: Text | None = _key("The container image. Without one, the command runs on the host.")
    registry_login: LoginSection | None = _key("How to log in to the image's registry.")
    shared_memory: Size | None = _key("The size of /dev/shm in a container.")
    disk: Annotated[int, scalar(parse_disk, type="string", examples=["50Gi"])] | None = _key(
        "The limit of each task's scratch folder, with what it adds to its container."
    )
    mounts: list[Annotated[Mount, scalar(parse_mount, type="string", examples=["/data:/data:ro"])]] | None = _key(
        "Paths of the machine for the container, as SOURCE:TARGET or SOURCE:TARGET:ro."
    )
    volumes: (
        list[Annotated[VolumeMount, scalar(parse_volume_mount, type="string", examples=["data:/data:ro"])]] | None
    ) = _key("Volumes, as NAME, NAME:PATH or NAME:PATH:ro. The default path is /mnt/NAME.")
    mount_folder: Flag | None = _key("Whether the container gets the folder of the submit. Default: true.")
    workdir: FilePath | None = _key("Where the command starts. Default: that folder.")
    env: dict[str, Text] | None = _key("Environment variables. A value may hold ${{ secrets.NAME }}.")
    memory_limit: Size | None = _key("A task that uses more is killed. 0 is no limit. Default: memory.")
    interpreter: TextOrList | None = _key("The program that runs the script, with its arguments, in place of bash.")
    login_shell: FilePath | None = _key("A shell whose login files set up the environment first.")
    before: Text | None = _key("A line for sh. If it fails, the command does not run.")
    input: FilePath | None = _key("A file for standard input. %J is the job's number, %I its array index.")
    output: FilePath | None = _key("A file that gets a copy of the output. %J is the job's number, %I its array index.")
    errors: FilePath | None = _key("A file that gets standard error, in place of output.")
    append_output: Flag | None = _key("Whether output keeps what the file holds. Default: true.")
    append_errors: Flag | None = _key("Whether errors keeps what the file holds. Default: true.")


class JobFile(RoleSection):
    """A job for Corral: one role at the top level, or several under `roles`."""

    name: Annotated[str, scalar(parse_job_name)] | None = _key("The job's name.")
    queue: Annotated[str, scalar(parse_queue_name)] | None = _key("The queue. Default: the server's default queue.")
    priority: Annotated[int, whole(-MAX_PRIORITY, MAX_PRIORITY)] | None = _key("Higher starts first. Default: 0.")
    time: TimeLimit | None = _key("The time limit of each attempt, with a unit.")
    deadline: TimeLimit | None = _key("The time from its first start to its end, over all attempts and waits.")
    max_running: Annotated[int, whole(1, MAX_THRESHOLD)] | None = _key(
        "How many tasks run at a time. Needs gang: false."
    )
    failure_budget: Annotated[int, whole(0, MAX_THRESHOLD)] | None = _key(
        "Failed tasks run again, until more than so many runs have failed. Needs gang: false."
    )
    retries: Retries | None = _key("How often the job starts again after it fails. Default: 0.")
    array: Array | None = _key("Run the job once for each index. %N runs at most N at a time.")
    after: TextOrList | None = _key("Jobs, by number or name, that must succeed first.")
    condition: Annotated[Condition, scalar(parse_condition, type=["string", "integer"])] | None = _key(
        "What it waits for in other jobs, like: done(prepare) && (ended(7) || exit(8))."
    )
    not_before: Annotated[float, scalar(_parse_moment, type="string")] | None = _key(
        "The earliest start, with its zone, like 2030-01-31T20:00+01:00."
    )
    start_held: Flag | None = _key("Whether it is suspended until its owner resumes it. Default: false.")
    project: Annotated[str, scalar(parse_project)] | None = _key("A project to list the job under.")
    group: Annotated[str, scalar(parse_group)] | None = _key("A path to find the job by, like /sweeps/lr.")
    git: Text | None = _key("The URL of a repository. Each task starts in a clone of it.")
    revision: Text | None = _key("The branch, tag or commit for git. Default: the repository's own.")
    spread: Flag | None = _key("Whether each task has a node of its own. Default: false.")
    lead_only: Flag | None = _key("Whether only the first task runs its command, while the rest hold their room.")
    gang: Flag | None = _key("Whether all tasks start together. Default: true.")
    gpu_model: Text | None = _key("Words from the GPU's name, like A100. Commas part several choices.")
    node_labels: dict[str, Text] | None = _key("Labels that the job's nodes must have.")
    affinity: list[Term] | None = _key("Lists of KEY OPERATOR VALUES. A node must meet all of at least one list.")
    tolerations: list[Tolerated] | None = _key("Taints that do not keep it off a node, as KEY=VALUE:EFFECT or a part.")
    nodes: TextOrList | None = _key("The job runs on none but these nodes.")
    avoided_nodes: TextOrList | None = _key("The job runs on none of these nodes.")
    gpu_memory: Size | None = _key("The least memory of each of its GPUs. For an 80 GB card write 80GB, not 80Gi.")
    node_memory: Size | None = _key("The least memory of each of its nodes.")
    exclusive: Flag | None = _key("Whether the job has its nodes to itself. Default: false.")
    secrets: dict[str, Text] | None = _key("Values for ${{ secrets.NAME }}, which is filled in as a task starts.")
    stored_secrets: TextOrList | None = _key("Names from `corral secret`. Each is a variable, and ${{ secrets.NAME }}.")
    debug: Flag | None = _key("Keep the job alive if it fails, for a look inside. Default: false.")
    debug_hold: Annotated[float, scalar(parse_hold, type="string", examples=["2h"])] | None = _key(
        "For how long. It implies debug. Default: as long as the queue allows."
    )
    platform_retries: Annotated[int, whole(0, MAX_PLATFORM_RETRIES)] | None = _key(
        "How often the job starts again after a fault that is not its own. Default: the server's, usually 3."
    )
    notify: TextOrList | None = _key("E-mail addresses or Apprise URLs to notify, in place of the user's own.")
    notify_on: TextOrList | None = _key("When to notify: start, end, failure, hold. Default: end and hold.")
    notify_if_possible: Flag | None = _key("Whether an address that cannot be notified is only a warning.")
    inherit: TextOrList | None = _key('The submitter\'s variables that it gets: "all", "none" or names. Default: all.')
    inherit_except: TextOrList | None = _key("The submitter's variables that it does not get.")
    variables: TextOrList | None = _key(
        'Other systems whose variables the tasks also get: "openpai", "openpai-v1", "lsf".'
    )
    roles: dict[str, RoleSection] | None = _key(
        "Several kinds of task, by name. They inherit env, disk, volumes, workdir and the keys for containers.",
        propertyNames=_NAMED,
    )


INHERITED = ("image", "registry_login", "shared_memory", "disk", "mounts", "volumes", "mount_folder", "workdir", "env")
PER_ROLE = tuple(key for key in RoleSection.known_keys() if key not in INHERITED)


def job_schema() -> dict[str, Any]:
    schema = JobFile.model_json_schema()
    for section in (schema, *schema["$defs"].values()):
        section["additionalProperties"] = False
        del section["title"]
        for key in section["properties"].values():
            key.pop("title", None)
            key.pop("default", None)
    schema["$defs"]["RoleSection"]["required"] = ["run"]
    absent = {"type": "null"}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Corral job",
        **schema,
        "if": {"required": ["roles"], "properties": {"roles": {"type": "object"}}},
        "then": {"properties": {"roles": {"minProperties": 1}, **dict.fromkeys(PER_ROLE, absent)}},
        "else": {"required": ["run"]},
    }
