import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.diagnosis import Case, examine
from corral.diagnosis.table import RULES
from corral.diagnosis.wording import word
from corral.model.findings import Blame
from corral.model.job import Cause, Exit
from corral.model.spec import Role


def raised(error, source="main()"):
    return f'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n    {source}\n{error}\n'


def found(log, code=1, cause=Cause.EXITED, role=None, **facts):
    return examine(Case(Exit(0, cause, code), role or Role(gpus=1), log, **facts))


def torchrun(code):
    return (
        "W0102 10:00:00.1 7 api.py:900] Sending process 11 closing signal SIGTERM\n"
        f"E0102 10:00:00.2 7 api.py:870] failed (exitcode: {code}) local_rank: 1 (pid: 12) of binary: python\n"
        + raised("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ", "raise ChildFailedError(")
        + "=====\ntrain.py FAILED\n-----\nFailures:\n[1]:\n  exitcode  : -15 (pid: 11)  (SIGTERM)\n"
        "  traceback : Signal 15 (SIGTERM) received by PID 11\n-----\nRoot Cause (first observed failure):\n"
        f"[0]:\n  exitcode  : {code} (pid: 12)\n  error_file: <N/A>\n=====\n"
    )


FROM = "\nThe above exception was the direct cause of the following exception:\n\n"
DURING = "\nDuring handling of the above exception, another exception occurred:\n\n"
TRAINING = "".join(f"step {step} loss 0.{step}\n" for step in range(5))
CUINIT = "2025-01-02 10:00:00.1: E cuda_driver.cc:271] failed call to cuInit: UNKNOWN ERROR (303)\n"
DLERROR = "W dso_loader.cc:64] Could not load dynamic library 'libcuda.so.1'; dlerror: libcuda.so.1: cannot open\n"
OOM = raised("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB")
BUG = raised("KeyError: 'label'")
NO_APEX = raised("ModuleNotFoundError: No module named 'apex'")
GLOO = raised("RuntimeError: [gloo/transport/tcp/pair.cc:553] Connection closed by peer [10.0.0.2]:4980")
NCCL = raised("torch.distributed.DistBackendError: NCCL error in: NCCLUtils.hpp:275, unhandled system error")
WATCHDOG = (
    "terminate called after throwing an instance of 'c10::DistBackendError'\n"
    "  what():  [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5, OpType=ALLREDUCE)\n"
)
WORKER_GONE = FROM + raised("RuntimeError: DataLoader worker (pid(s) 48) exited unexpectedly")
TERMINATED = raised("torch.distributed.elastic.multiprocessing.api.SignalException: Process 7 got signal: 15")
SUMMARY = "last checkpoint: epoch 3\nbest epoch 2\nfinal loss 0.2\n"
CUT_SHORT = raised("RuntimeError: [enforce fail at inline_container.cc:1] . unexpected pos 64 vs 0")

EXCEPTIONS = {
    "cuda_out_of_memory": [
        "RuntimeError: CUDA error: out of memory",
        "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 bytes.",
        'errors_impl.ResourceExhaustedError: Graph execution error:\n\nDetected at node\n  File "a.py", line 1\n'
        "    fit()\nOOM when allocating tensor with shape[8] on device:GPU:0 by allocator GPU_0_bfc",
    ],
    "out_of_memory": [
        "MemoryError",
        "OSError: [Errno 12] Cannot allocate memory",
        "numpy._core._exceptions._ArrayMemoryError: Unable to allocate 7.2 TiB for an array",
        "RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes",
        "ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory.",
        "RuntimeError: DataLoader worker (pid 48) is killed by signal: Killed. \n" + WORKER_GONE,
    ],
    "cuda_init": [
        "RuntimeError: No CUDA GPUs are available",
        "RuntimeError: 0 active drivers ([]). There should only be one.",
        "RuntimeError: CUDA error: invalid device ordinal",
        "AssertionError: Torch not compiled with CUDA enabled",
        "RuntimeError: Unable to initialize backend 'cuda': FAILED_PRECONDITION: No visible GPU devices.",
        "ImportError: libcuda.so.1: cannot open shared object file: No such file or directory",
    ],
    "cuda_driver": [
        "RuntimeError: The NVIDIA driver on your system is too old (found version 11040).",
        "RuntimeError: CUDA error: no kernel image is available for execution on the device",
        "RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 804: forward compatibility was attempted",
    ],
    "gpu_fault": ["RuntimeError: CUDA error: uncorrectable ECC error encountered"],
    "shared_memory": [
        "RuntimeError: DataLoader worker (pid 48) is killed by signal: Bus error.\n" + WORKER_GONE,
        "RuntimeError: unable to write to file </torch_1_2_0>: No space left on device (28)",
    ],
    "missing_module": [
        "ImportError: libGL.so.1: cannot open shared object file: No such file or directory",
        "RuntimeError: Failed to import a.b because of the following error:\nNo module named 'triton'",
    ],
    "permission_denied": ["PermissionError: [Errno 13] Permission denied: '/data'"],
    "disk_full": ["OSError: [Errno 28] No space left on device", "OSError: [Errno 122] Disk quota exceeded"],
    "peer_lost": [
        "torch.distributed.DistNetworkError: Broken pipe",
        "horovod.common.exceptions.HorovodInternalError: Horovod has been shut down.",
    ],
    "user_error": [
        "RuntimeError: CUDA error: an illegal memory access was encountered",
        "RuntimeError: CUDA error: device-side assert triggered",
        "FileNotFoundError: [Errno 2] No such file or directory: 'data.csv'",
        "ImportError: cannot import name 'Adam' from 'keras'",
        "triton.runtime.errors.OutOfResources: out of resource: shared memory, Required: 9, Hardware limit: 8",
    ],
}
FAILURES = [(code, raised(error), 1) for code, errors in EXCEPTIONS.items() for error in errors] + [
    ("command_not_found", "run.sh: line 3: pyton: command not found\n", 127),
    ("command_not_found", NO_APEX + "run.sh: line 3: ./gone: No such file or directory\n", 127),
    ("command_not_found", "/bin/sh: 1: nvcc: not found\nmake: *** [all] Error 127\n", 2),
    ("missing_module", "a: error while loading shared libraries: libmpi.so.40: cannot open shared object file\n", 127),
    ("missing_module", "/usr/bin/python3: No module named torch\n", 1),
    ("permission_denied", "mkdir: cannot create directory '/out': Permission denied\n", 1),
    ("out_of_memory", "terminate called after throwing an instance of 'x'\n  what():  std::bad_alloc\nAborted\n", 134),
    ("out_of_memory", "[ERROR] [launch.py:321:sigkill_handler] ['python', 'a.py'] exits with return code = -9\n", 247),
    ("cuda_out_of_memory", "CUDA error: out of memory\nmain: failed to load the model\n", 1),
    ("gpu_fault", "Unable to determine the device handle for GPU 0000:3B:00.0: GPU is lost.\n", 15),
    ("signal", "mpirun noticed that process rank 1 exited on signal 11 (Segmentation fault).\n", 139),
    ("nccl", NCCL, 1),
    ("nccl", WATCHDOG + torchrun(-6), 1),
    ("cuda_init", DLERROR + CUINIT, 1),
    # Wrappers and echoes give way to what they pass on.
    ("cuda_out_of_memory", OOM + GLOO + torchrun(1), 1),
    ("cuda_out_of_memory", OOM + TRAINING + torchrun(1), 1),
    ("cuda_out_of_memory", OOM + raised("subprocess.CalledProcessError: returned non-zero exit status 1."), 1),
    ("cuda_out_of_memory", OOM + "Exception ignored in: <function __del__>\n" + BUG, 1),
    ("user_error", BUG + WATCHDOG + torchrun(1), 1),
    ("signal", GLOO + torchrun(-11), 1),
    ("out_of_memory", GLOO + torchrun(-9), 1),
    ("peer_lost", GLOO + torchrun(1), 1),
    ("user_error", "[rank1]: KeyError: 'label'\n[rank0]: RuntimeError: NCCL error: unhandled system error\n", 1),
    ("cuda_out_of_memory", OOM + "wandb: epoch 3\nwandb: loss 0.2\nwandb: step 90\n", 1),
    ("cuda_out_of_memory", "Skipping registering GPU devices...\n" + OOM + GLOO + torchrun(1), 1),
    ("cuda_out_of_memory", "Error: CUDA out of memory. Try reducing the batch size.\n", 1),
    (
        "command_not_found",
        raised("FileNotFoundError: No such file or directory: 'ffmpeg'").replace("<module>", "_execute_child"),
        1,
    ),
    # Chains and symptoms.
    ("missing_module", NO_APEX + FROM + raised("RuntimeError: no backend"), 1),
    ("user_error", NO_APEX + DURING + BUG, 1),
    ("cuda_out_of_memory", OOM + DURING + BUG, 1),
    ("peer_lost", GLOO + DURING + BUG, 1),
    ("shared_memory", "n1:7:7 [0] NCCL WARN Error while creating shared memory segment /dev/shm/nccl-a\n" + NCCL, 1),
    ("cuda_out_of_memory", NCCL + "Last error:\nCuda failure 2 'out of memory'\n", 1),
    ("cuda_init", CUINIT + raised("InvalidArgumentError: Cannot assign a device for operation a"), 1),
    ("cuda_driver", CUINIT + "E cuda_diagnostics.cc:313] kernel version 1 does not match DSO version 2\n", 1),
    ("disk_full", CUT_SHORT, 1),
    ("out_of_memory", raised("MemoryError") + DURING + CUT_SHORT, 1),
    ("out_of_memory", TRAINING + "error: Detected 2 oom-kill events in this step\nleaving\n", 137),
    ("signal", "error: Detected 2 oom-kill events in this step\n" + TRAINING, 137),
    # What an exit handler prints is not progress.
    ("missing_module", NO_APEX + SUMMARY, 1),
    ("cuda_out_of_memory", OOM + SUMMARY + "the run failed\n", 2),
    ("cuda_out_of_memory", OOM + TRAINING, 1),
    ("missing_module", NO_APEX + "cleaning up\n", 1),
    ("missing_module", NO_APEX + "apex is required: install it\n", 1),
    ("user_error", OOM + TRAINING * 10, 1),
    ("user_error", OOM + TRAINING + "accuracy too low\n", 1),
    ("signal", OOM + SUMMARY, 139),
    # Names say nothing, but for those that the rules look for.
    ("user_error", raised("FileNotFoundError: [Errno 2] No such file or directory: '/no/segfault_logs/a.txt'"), 1),
    ("user_error", raised("FileNotFoundError: [Errno 2] No such file or directory: 'out of memory.txt'"), 1),
    ("user_error", raised("KeyError: 'nccl_error'"), 1),
    ("user_error", raised("RuntimeError: no column 'oom_kill' in sigsegv.csv or runs/enospc"), 1),
    ("user_error", "segfault.py: error: unrecognized arguments: --sigbus\n", 2),
    ("missing_module", raised("ModuleNotFoundError: No module named 'sigill'"), 1),
    ("permission_denied", "mkdir: cannot create directory '/warnings/skipped': Permission denied\n", 1),
    ("shared_memory", raised("OSError: [Errno 28] No space left on device: '/dev/shm/a'"), 1),
    ("cuda_init", raised("OSError: /usr/lib/libcuda.so.1: cannot open shared object file"), 1),
    ("cuda_driver", "Failed to initialize NVML: Driver/library version mismatch\n", 1),
    ("command_not_found", "/usr/bin/env: 'python': No such file or directory\n", 1),
    ("cuda_out_of_memory", raised("RuntimeError: a worker gave RuntimeError('CUDA out of memory')"), 1),
    # What the program survived.
    ("user_error", DLERROR + CUINIT + TRAINING + BUG, 1),
    ("user_error", CUINIT + "error: no data in ./data\n", 1),
    ("user_error", "Skipping batch, CUDA out of memory\n", 1),
    ("user_error", OOM + "Skipping this batch\n", 3),
    ("user_error", OOM + TRAINING, 3),
    ("user_error", NO_APEX + BUG, 1),
    ("user_error", NO_APEX + "train.py: error: unrecognized arguments: --fast\n", 2),
    ("user_error", "run.sh: line 1: module: command not found\n" + TRAINING, 1),
    ("user_error", raised("NameError: name 'oom' is not defined", "oom('CUDA out of memory')"), 1),
    ("signal", CUINIT + OOM + TRAINING + "Killed\n", 137),
    ("signal", CUINIT + TRAINING, 139),
]


@pytest.mark.parametrize(("code", "log", "exit_code"), FAILURES, ids=lambda value: str(value)[-40:])
def test_a_log_is_named_for_what_ended_the_program(code, log, exit_code):
    assert found(log, exit_code).code == code


PREFIXES = ["[rank0]: ", "0: ", "[1,0]<stderr>:", "2025-01-02T10:00:00.123Z ", "(Actor pid=7) ", "node-2: [rank9]: "]
NOISE = [TRAINING, DLERROR, "\r 10%|#| 1/10\r 20%|##| 2/10\n", "UserWarning: out of memory soon\n", "x" * 5000 + "\n"]


@given(
    st.sampled_from(FAILURES),
    st.sampled_from(["", *PREFIXES]),
    st.lists(st.sampled_from(NOISE), max_size=4),
    st.sampled_from(["{}\n", "{}\r\n", "\x1b[1;31m{}\x1b[0m\n"]),
)
def test_prefixes_colours_and_earlier_noise_do_not_change_the_code(failure, prefix, noise, dress):
    code, log, exit_code = failure
    dressed = "".join(dress.format(prefix + line) for line in log.splitlines())
    assert found("".join(noise) + dressed, exit_code).code == code


PIECES = sorted({line for _, log, _ in FAILURES for line in log.splitlines()})


@given(
    st.lists(st.text() | st.sampled_from(PIECES + PREFIXES)),
    st.sampled_from(["\n", "\r", ""]),
    st.sampled_from(Cause),
    st.none() | st.integers(1, 255),
)
def test_any_failure_gets_a_finding_that_is_safe_to_print(pieces, end, cause, code):
    finding = found(end.join(pieces), code, cause)
    assert finding or cause is Cause.STOPPED
    if finding:
        assert f"{finding.message}{finding.advice}{finding.evidence}".isprintable()
        assert len(finding.evidence or "") <= 300


def test_every_rule_can_be_worded():
    for rule in RULES:
        assert word(rule, Case(Exit(0, Cause.EXITED, 1), Role())).message.endswith(".")


@pytest.mark.parametrize(
    "piece",
    [
        "\n",
        "a",
        "a.",
        "0: ",
        "\x1b[",
        " ",
        "\r",
        "error skipping " + " '/a" * 240 + "\n",
        "error cuda nccl " * 60 + "\n",
        BUG,
    ],
)
def test_no_log_takes_long(piece):
    start = time.process_time()
    found(piece * (2**18 // len(piece)))
    assert time.process_time() - start < 1  # far above the usual, and far below what backtracking would take


def test_a_user_error_quotes_the_programs_exception_and_not_the_launchers():
    finding = found("".join(f"[rank1]: {line}\n" for line in BUG.splitlines()) + GLOO + torchrun(1))
    assert (finding.message, finding.evidence) == ("exited with 1: KeyError: 'label'.", "KeyError: 'label'")


def test_one_ranks_error_is_found_behind_many_echoes():
    assert found(OOM + "".join(GLOO.replace("4980", str(port)) for port in range(200))).code == "cuda_out_of_memory"


@pytest.mark.parametrize(
    ("log", "blame"),
    [
        (GLOO, Blame.PEER),
        (WATCHDOG, Blame.PEER),
        (NCCL + "ncclRemoteError: A call failed possibly due to a remote process exiting prematurely.\n", Blame.PEER),
        (NCCL, Blame.JOB),
        (BUG + GLOO, Blame.JOB),
        ("NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.\n", Blame.PLATFORM),
        ("NVRM: Xid (PCI:0000:3b:00): 31, MMU Fault\n", Blame.JOB),
    ],
)
def test_the_blame_is_the_jobs_unless_a_peer_or_the_hardware_failed(log, blame):
    assert found(log).blame is blame


@pytest.mark.parametrize("log", [OOM, OOM + torchrun(1), OOM + TERMINATED])
def test_a_stopped_task_that_had_failed_by_itself_has_a_finding(log):
    assert found(log, 143, Cause.STOPPED).code == "cuda_out_of_memory"


@pytest.mark.parametrize(
    "log",
    ["", CUINIT, GLOO, GLOO + torchrun(1), GLOO + DURING + BUG, TERMINATED, "Received SIGTERM\n" + BUG, OOM + TRAINING],
)
def test_a_task_that_was_merely_stopped_has_none(log):
    assert found(log, 143, Cause.STOPPED) is None


def test_cuda_advice_follows_the_request_and_the_library_path():
    folders = {"libcuda.so.1": "/opt/nvidia/lib", "libcupti.so": "/opt/cupti"}
    assert "--gpus 1" in found(CUINIT, role=Role()).advice
    advice = found(CUINIT, library_path="/opt/nvidia/lib/:/lib", cuda_folders=folders).advice
    assert advice == "Add /opt/cupti to LD_LIBRARY_PATH: libcupti.so is there."
    assert "LD_LIBRARY_PATH" not in found(CUINIT, cuda_folders=folders).advice


def test_what_is_missing_is_named():
    assert found(NO_APEX).message == "could not import the module apex."
    assert "the library libGL.so.1" in found(raised(EXCEPTIONS["missing_module"][0])).message


def test_shared_memory_advice_names_the_key_only_in_a_container():
    log = raised(EXCEPTIONS["shared_memory"][1])
    assert "`shared_memory:`" in found(log, role=Role(image="torch")).advice
    assert "`shared_memory:`" not in found(log).advice


@pytest.mark.parametrize("before", ["", TRAINING, NO_APEX, "ERROR: Permission denied, using anonymous access\n"])
def test_the_message_of_sys_exit_is_the_evidence(before):
    finding = found(before + "dataset is empty\n")
    assert (finding.code, finding.message, finding.evidence) == ("user_error", "exited with 1.", "dataset is empty")
    assert ("No module named 'apex'" in finding.advice) == (before == NO_APEX)


def test_an_error_that_names_its_way_out_is_not_the_cause():
    assert found("ERROR: Permission denied for the bucket, using anonymous access\nbye\n").code == "user_error"


@pytest.mark.parametrize(("log", "code"), [(TRAINING, 1), ("UserWarning: slow\n", 1), ("loading\n", 139)])
def test_progress_a_warning_or_the_line_before_a_signal_is_no_evidence(log, code):
    assert found(log, code).evidence is None


@pytest.mark.parametrize(("length", "is_cut"), [(20, False), (160, False), (161, True), (900, True)])
def test_a_message_shows_where_it_cuts_a_long_error(length, is_cut):
    error = "ValueError: ".ljust(length, "x")
    assert found(raised(error)).message.endswith("x [...]." if is_cut else f"{error}.")
    unstarted = examine(Case(Exit(0, Cause.NOT_STARTED, None, "x" * (140 + length)), Role(), ""))
    assert unstarted.message.endswith("x [...]." if is_cut else "x.")
