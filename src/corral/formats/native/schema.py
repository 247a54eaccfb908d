"""The keys of a native job file, for the reader and as a JSON Schema for editors."""

from typing import Annotated, Any

from pydantic import Field

from corral.documents import Flag, Section, Text, parse_whole, scalar, text_or_list, whole
from corral.formats.rules import MAX_THRESHOLD, parse_queue_name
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
    parse_disk,
    parse_hold,
    parse_job_name,
    parse_mount,
    parse_path,
)

NEVER = "never"


def _parse_threshold(text: str) -> int | None:
    return None if text.lower() in (NEVER, "null", "~", "") else parse_whole(text, 1, MAX_THRESHOLD)


def _key(description: str, default: Any = None, **schema: Any) -> Any:
    return Field(default, description=description, json_schema_extra=schema or None)


_NAMED = {"pattern": f"^{IDENTIFIER.pattern}$"}

Size = Annotated[int, scalar(parse_size, type=["string", "integer"], minimum=0, maximum=0, examples=["32Gi", "512Mi"])]
Cpus = Annotated[int, scalar(parse_cpus, type=["number", "string"], exclusiveMinimum=0, examples=[8, 0.5, "500m"])]
TimeLimit = Annotated[float, scalar(parse_time_limit, type="string", examples=["45m", "1h30m", "2d"])]
Threshold = Annotated[int | None, scalar(_parse_threshold, type=["integer", "string", "null"], minimum=1)]
Retries = Annotated[int, whole(0, MAX_RETRIES)]
Array = Annotated[ArraySpec, scalar(parse_array, type=["string", "integer"], examples=["1-100%10", "0-20:2"])]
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
    image: Text | None = _key("The container image. Without one, the command runs on the host.")
    registry_login: LoginSection | None = _key("How to log in to the image's registry.")
    shared_memory: Size | None = _key("The size of /dev/shm in a container.")
    disk: Annotated[int, scalar(parse_disk, type="string", examples=["50Gi"])] | None = _key(
        "The limit of each task's scratch folder, with what it adds to its container."
    )
    mounts: list[Annotated[Mount, scalar(parse_mount, type="string", examples=["/data:/data:ro"])]] | None = _key(
        "Paths of the machine for the container, as SOURCE:TARGET or SOURCE:TARGET:ro."
    )
    mount_folder: Flag | None = _key("Whether the container gets the folder of the submit. Default: true.")
    workdir: Annotated[str, scalar(parse_path)] | None = _key("Where the command starts. Default: that folder.")
    env: dict[str, Text] | None = _key("Environment variables. A value may hold ${{ secrets.NAME }}.")


class JobFile(RoleSection):
    """A job for Corral: one role at the top level, or several under `roles`."""

    name: Annotated[str, scalar(parse_job_name)] | None = _key("The job's name.")
    queue: Annotated[str, scalar(parse_queue_name)] | None = _key("The queue. Default: the server's default queue.")
    priority: Annotated[int, whole(-MAX_PRIORITY, MAX_PRIORITY)] | None = _key("Higher starts first. Default: 0.")
    time: TimeLimit | None = _key("The time limit of each attempt, with a unit.")
    retries: Retries | None = _key("How often the job starts again after it fails. Default: 0.")
    array: Array | None = _key("Run the job once for each index. %N runs at most N at a time.")
    after: TextOrList | None = _key("Jobs, by number or name, that must succeed first.")
    gang: Flag | None = _key("Whether all tasks start together. Default: true.")
    gpu_model: Text | None = _key("Words from the GPU's name, like A100. Commas part several choices.")
    node_labels: dict[str, Text] | None = _key("Labels that the job's nodes must have.")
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
    variables: TextOrList | None = _key('Other systems whose variables the tasks also get: "openpai".')
    roles: dict[str, RoleSection] | None = _key(
        "Several kinds of task, by name. They inherit env, disk, workdir and the keys for containers.",
        propertyNames=_NAMED,
    )


INHERITED = ("image", "registry_login", "shared_memory", "disk", "mounts", "mount_folder", "workdir", "env")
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
