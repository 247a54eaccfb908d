"""The table of rules: each cause, how it shows, and what to say. Of the rules that match, the first counts."""

import signal
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from corral.diagnosis.names import without_names
from corral.diagnosis.phrases import has_phrase, marked
from corral.model.deadlines import is_missed
from corral.model.findings import Blame
from corral.model.job import EVICTED, NODE_LOST, Cause, Exit


class Standing(Enum):
    """What a line is worth when the log has others."""

    OWN = auto()  # the program's own failure
    CRASH = auto()  # a process died of a signal. An error before that says more
    ECHO = auto()  # what a process says when another has failed
    WRAPPER = auto()  # it passes on a failure, or follows from one
    STOP = auto()  # the reaction to being told to end


@dataclass(frozen=True, slots=True)
class Rule:
    """`wording.py` fills in the fields of `message` and `advice`."""

    code: str
    message: str
    advice: str
    # Any of them in a line, in lower case. `|` or a new line parts them, `*` is any text, `^` and `$` are its ends.
    phrases: str = ""
    exits: Callable[[Exit], bool] | None = None
    blame: Blame = Blame.JOB
    standing: Standing = Standing.OWN
    explained_by: tuple[str, ...] = ()  # it is often a symptom: a line with one of these codes takes its place


def signal_name(code: int | None) -> str | None:
    return next((known.name for known in signal.Signals if 128 + known == code), None)


def _passing(reason: str) -> bool:
    """Whether a registry's refusal may be gone at the next try."""
    lasting = """unauthorized | authentication required | denied | manifest unknown | name unknown | not found
        no such host | connection refused | invalid username | x509: | invalid reference"""
    passing = """timeout$ | timeout: | timeout exceeded | i/o timeout | handshake timeout | timed out
        deadline exceeded | toomanyrequests | too many requests | rate limit | connection reset | unexpected eof
        : eof | internal server error | bad gateway | service unavailable | gateway time | temporary failure
        status: 5 | status 5 | status code 5 | status code: 5 | registry 50 | registry: 50 | http 5
        status: 429 | status 429 | status code 429 | status code: 429 | registry 429 | http 429"""
    text = marked(reason)
    return has_phrase(text, passing) and not has_phrase(text, lasting)


_UNREACHABLE = "connection refused | no such host | no route to host | network is unreachable | server misbehaving"
_FREE_SPACE = "Free some space or write elsewhere. Check /tmp and caches such as ~/.cache too, with df -h and df -i."
_LESS_MEMORY = "Use less memory, as with fewer data loader workers, or ask for more with --memory."
_CHECK_PATH = "Check the spelling, and the PATH {path_owner}."
_CHMOD = "Make the file executable with chmod +x, or name its interpreter."
_SEE_PEER = "The cause is in the log of the task that failed first."
_FIND_CRASH = "Run it with PYTHONFAULTHANDLER=1 to see where, and check that its compiled packages fit each other."
_GPU_TROUBLE = ("gpu_fault", "cuda_out_of_memory", "cuda_driver")

USER_ERROR = Rule("user_error", "{failed}{error}", "{mend}", exits=lambda exit: True)

RULES = (
    # What Corral itself knows.
    Rule(
        "preempted",
        "It was preempted: {detail}.",
        "It waits again, with no retry used. Save a checkpoint when SIGTERM arrives, and resume from it.",
        exits=lambda exit: exit.cause is Cause.PREEMPTED,
    ),
    Rule(
        "stalled",
        "did not come up: {detail}.",
        "It waits again, with no retry used. If this goes on, tell an admin.",
        exits=lambda exit: exit.cause is Cause.STALLED,
    ),
    Rule(
        "dependency",
        "It never started, because {detail}.",
        "Submit it again after a job that succeeds.",
        exits=lambda exit: exit.cause is Cause.DEPENDENCY,
    ),
    Rule(
        "idle",
        "It was stopped, because {detail}.",
        "See whether it hung or ran on the CPU. Work that needs no GPU belongs in a job without one.",
        exits=lambda exit: exit.cause is Cause.IDLE,
    ),
    Rule(
        "time_limit",
        "It reached its deadline{of_time_limit}, which counts from its first start.",
        "Give it a later one, or save a checkpoint when SIGTERM arrives.",
        exits=is_missed,
    ),
    Rule(
        "time_limit",
        "reached the time limit{of_time_limit}.",
        "Ask for more with --time, or save a checkpoint when SIGTERM arrives.",
        exits=lambda exit: exit.cause is Cause.TIME_LIMIT,
    ),
    Rule(
        "out_of_memory",
        "went over its memory limit.{memory}",
        _LESS_MEMORY,
        exits=lambda exit: exit.cause is Cause.OUT_OF_MEMORY and exit.detail == "limit",
    ),
    Rule(
        "out_of_memory",
        "was killed by the kernel, which ran out of memory.{memory}",
        "Use less memory, or state the need with --memory so that less runs beside it.",
        exits=lambda exit: exit.cause is Cause.OUT_OF_MEMORY,
    ),
    Rule(
        "disk_full",
        "went over the sizeLimit of an emptyDir.",
        "Keep fewer files there, or raise that sizeLimit in the manifest.",
        exits=lambda exit: exit.cause is Cause.DISK_LIMIT and exit.detail == "sizeLimit",
    ),
    Rule(
        "disk_full",
        "went over its disk limit.{disk}",
        "Keep fewer checkpoints and temporary files, or ask for more with --disk.",
        exits=lambda exit: exit.cause is Cause.DISK_LIMIT,
    ),
    Rule(
        "evicted",
        "was lost: {detail}.",
        "State all the memory and disk that it uses, which protects it from eviction, and save checkpoints.",
        exits=lambda exit: exit.cause is Cause.LOST and exit.detail.startswith(EVICTED),
        blame=Blame.PLATFORM,
    ),
    Rule(
        "node_lost",
        "was lost: {detail}.",
        "It may have done part of its work. Save checkpoints on a volume, so that the next attempt goes on from there.",
        exits=lambda exit: exit.cause is Cause.LOST and exit.detail.startswith(NODE_LOST),
        blame=Blame.PLATFORM,
    ),
    Rule(
        "lost",
        "was lost: {detail}.",
        "It may have done part of its work. Check that before you submit it again.",
        exits=lambda exit: exit.cause is Cause.LOST,
        blame=Blame.PLATFORM,
    ),
    Rule(
        "image_pull",
        "could not pull {image}: {detail}.",
        "The registry or the network failed, which often passes. If it lasts, tell an admin.",
        exits=lambda exit: exit.cause is Cause.IMAGE_PULL and _passing(exit.detail),
        blame=Blame.PLATFORM,
    ),
    Rule(
        "image_pull",
        "could not pull {image}: {detail}.",
        "Check the registry's address and port in the image's name, and that it is up and the node can reach it.",
        exits=lambda exit: exit.cause is Cause.IMAGE_PULL and has_phrase(marked(exit.detail), _UNREACHABLE),
    ),
    Rule(
        "image_pull",
        "could not pull {image}: {detail}.",
        "Check the image's registry, name and tag. A private one needs a valid login: see corral secret --help.",
        exits=lambda exit: exit.cause is Cause.IMAGE_PULL,
    ),
    Rule(
        "command_not_found",
        "exited with 127: {detail_or_missing}.",
        _CHECK_PATH,
        exits=lambda exit: exit.code == 127,
    ),
    Rule("permission_denied", "exited with 126: {detail_or_denied}.", _CHMOD, exits=lambda exit: exit.code == 126),
    Rule(
        "not_started",
        "could not start: {detail}.",
        "The machine may be short of processes, memory or disk. If it lasts, tell an admin.",
        exits=lambda exit: (
            exit.cause is Cause.NOT_STARTED and exit.detail.startswith("its supervisor could not be started")
        ),
        blame=Blame.PLATFORM,
    ),
    Rule(
        "not_started",
        "could not start: {detail}.",
        "Mend that and submit it again.",
        exits=lambda exit: exit.cause is Cause.NOT_STARTED,
    ),
    Rule(
        "signal",
        "was killed by SIGKILL (137), not by Corral. That most often means out of memory.{memory}",
        "Look for an out-of-memory kill in the system log, and state the need with --memory.",
        exits=lambda exit: exit.code == 128 + signal.SIGKILL,
    ),
    Rule(
        "signal",
        "was ended by {signal} ({code}), not by Corral.",
        "The end of its log may say why.",
        exits=lambda exit: signal_name(exit.code) is not None,
    ),
    # Launchers quote the whole command, so they come before any rule that a word in it could match.
    Rule(
        "out_of_memory",
        "had a process killed by SIGKILL, which most often means out of memory.{memory}",
        _LESS_MEMORY,
        """killed by signal: killed | exitcode: -9) | return code = -9$ | with signal sigkill | <signals.sigkill
        exited on signal 9 | {sigkill(-9)} | line *: * killed  | ^killed$""",
        standing=Standing.CRASH,
    ),
    Rule(
        "signal",
        "had a process that crashed.",
        _FIND_CRASH,
        """segmentation fault | segfault | sigsegv | exitcode: -11) | return code = -11$ | sigfpe | exitcode: -8)
        floating point exception | illegal instruction (core | ^illegal instruction | signal: illegal instruction
        fatal python error: illegal | sigill | exitcode: -4) | return code = -4$""",
        standing=Standing.CRASH,
    ),
    Rule(
        "shared_memory",
        "ran out of shared memory.",
        "{more_shared_memory}",
        """insufficient shared memory | workers are out of shared memory | killed by signal: bus error
        unable to write to file </torch_ | unable to mmap * </torch_ | unable to open shared memory object*no space
        unable to allocate shared memory | error while creating shared memory segment | /dev/shm*no space left
        no space left*/dev/shm | failed to extend /dev/shm | posix_fallocate failed | /dev/shm*not enough
        not enough*/dev/shm | insufficient*/dev/shm | exceeds /dev/shm size | shm*no space left""",
    ),
    Rule(
        "signal",
        "had a process that died of SIGBUS. Often a full /dev/shm is behind that.",
        "{more_shared_memory} Else look for a mapped file that was cut short.",
        "bus error | sigbus | exitcode: -7) | return code = -7$",
        standing=Standing.CRASH,
        explained_by=("shared_memory",),
    ),
    Rule(
        "signal",
        "was told to end by a signal.",
        "Look for what sent it: a script of the job, or somebody on the node.",
        """^keyboardinterrupt | signalexception | got signal: | death signal | received sigterm | sigterm received
        caught sigterm | got sigterm | received signal 15 | caught signal 15 | ^terminated$ | <signals.sigterm
        exitcode: -15) | return code = -15$ | with signal sigterm | killed by signal: terminated | ^systemexit: 143
        sigtermexception | exited on signal 15""",
        standing=Standing.STOP,
    ),
    Rule(
        "signal",
        "had a process that aborted.",
        _FIND_CRASH,
        """sigabrt | exitcode: -6) | return code = -6$ | aborted*core dumped | ^aborted$ | fatal python error: aborted
        exited on signal 6 | killed by signal: aborted | ^terminate called without""",
        standing=Standing.WRAPPER,
    ),
    Rule(
        "user_error",
        "{failed}.",
        "One of its processes failed. Look further up in the log for that one's error.",
        """childfailederror | failed (exitcode: | exits with return code | ^terminate called | root cause (first
        ^exitcode*: | ^failures: | ^<no_other_failures> | ^traceback : | .py failed$ | closing signal
        primary job*terminated normally | non-zero exit code. per user | mpirun detected that | ^exit code:
        mpiexec detected that | the job to be terminated | killing subprocess | horovod detected that one or more
        processraisedexception | terminated with the following error | processexitedexception | srun: error
        error conda.cli | ^make*] error | ^exception raised from | ^last error:$""",
        standing=Standing.WRAPPER,
    ),
    # The GPU.
    Rule(
        "user_error",
        "failed in a GPU kernel{error}",
        "Most often an index or a class label is out of range. "
        "Run it with CUDA_LAUNCH_BLOCKING=1, or on the CPU, to see the line.",
        """device-side assert triggered | illegal memory access | cuda_error_illegal | misaligned address
        illegal instruction was encountered | cuda_error_assert | xid*): 13, | xid*): 31, | xid*): 43,""",
    ),
    Rule(
        "gpu_fault",
        "met a fault of the GPU's hardware.",
        "The program is not to blame. Tell an admin, who can check the node with nvidia-smi -q and drain it.",
        """uncorrectable ecc | ecc_uncorrectable | eccuncorrectable | uncorrectable nvlink | nvlink_uncorrectable
        double bit ecc | uncontained ecc | fallen off the bus | gpu is lost | gpu_is_lost | gpuislost | nvrm: xid
        ^xid  | gpu requires reset | unable to determine the device handle for gpu | nvlink or a hardware error""",
        blame=Blame.PLATFORM,
    ),
    Rule(
        "out_of_memory",
        "ran out of memory.{memory}",
        _LESS_MEMORY,
        """running low on memory | rayoutofmemoryerror | defaultcpuallocator | oom when allocating*by allocator cpu
        oom when allocating*mklcpu | java.lang.outofmemoryerror | oom-kill | oom_kill | out of memory: kill""",
    ),
    Rule(
        "cuda_out_of_memory",
        "ran out of GPU memory.",
        "Use a smaller batch, mixed precision or gradient checkpointing, or spread the model over more GPUs.",
        """cuda*out of memory | hip out of memory | out of memory*gpu | gpu*out of memory | cuda_error_out_of_memory
        cudaerrormemoryallocation | cuda*outofmemory | torch.outofmemoryerror | oom when allocating | cuda oom
        resource_exhausted*out of memory | resource exhausted*out of memory | resource_exhausted*failed to allocate
        resourceexhaustederror*failed to allocate | failed to allocate memory [op | _status_alloc_failed
        out of memory while trying to allocate | out of memory allocating*allocated so far | cudamalloc failed
        allocator*ran out of memory | dst tensor is not initialized | no available memory for the cache blocks
        out of memory*tried to allocate | failed to cuda calloc | check failed*(2 vs. 0)*out of memory
        free memory on device*less than desired | larger than the available kv cache memory""",
    ),
    Rule(
        "cuda_driver",
        "has code that was not built for this GPU.",
        "Install a build of the framework for this GPU's architecture, or choose another GPU with `gpu_model:`.",
        """no kernel image is available | cuda_error_no_binary_for_gpu | not compatible with the current pytorch
        unsupported gpu architecture | cuda*invalid device function | device kernel image is invalid""",
    ),
    Rule(
        "cuda_driver",
        "uses a CUDA version that does not fit the node's NVIDIA driver.",
        "Use a build or an image for a CUDA version no newer than nvidia-smi shows. "
        "If nvidia-smi fails too, tell an admin: the driver needs to be reloaded.",
        """driver version is insufficient | insufficient_driver | insufficientdriver | driver*is too old
        driver/library version mismatch | system_driver_mismatch | unsupported display driver | libraryversionmismatch
        forward compatibility was attempted | compat_not_supported | does not match dso version
        unsupported toolchain | unsupported_ptx_version | unsatisfied condition: cuda | requires a newer driver
        not supported in the installed cuda driver | couldn't communicate with the nvidia driver""",
    ),
    Rule(
        "cuda_init",
        "asked for CUDA from a framework that was built without it.",
        "Install a CUDA build of the framework, or run on the CPU.",
        "not compiled with cuda | not linked with support for cuda | cuda-enabled jaxlib is not installed",
    ),
    Rule(
        "cuda_init",
        "could not start CUDA in a forked process.",
        "Use the `spawn` start method of multiprocessing, or keep CUDA out of data loader workers.",
        "cannot re-initialize cuda in forked",
    ),
    Rule(
        "cuda_init",
        "named a GPU that it does not have.",
        "{gpus_given}",
        "invalid device ordinal | cuda_error_invalid_device | device_count() is | invalid device id",
    ),
    Rule(
        "cuda_init",
        "could not start CUDA.",
        "{reach_cuda}",
        """call to cuinit | cuinit*failed | no cuda-capable device | cuda_error_no_device | cudaerrornodevice
        no cuda gpus are available | found no nvidia driver | cuda driver initialization failed | cuda unknown error
        cuda*initialization error | cuda_error_not_initialized | error from cudagetdevicecount | cuda initialization:
        cuda*busy or unavailable | system not yet initialized | torch.cuda.is_available() is false | no gpus found
        libcuda.so*cannot open | libcupti*cannot open | libnvidia-ml.so*cannot open | libcuda.so cannot
        cupti*could not be loaded | unable to initialize backend 'cuda | unable to initialize backend 'gpu
        unknown backend*gpu | no visible gpu devices | no supported gpu backend | failed to initialize nvml
        cuda driver is a stub | cudagetdevice() failed | no gpu available | cuda is not available
        0 active drivers""",
        explained_by=("gpu_fault", "cuda_driver"),
    ),
    Rule(
        "user_error",
        "{failed}{error}",
        "{mend}",
        "cannot assign a device for operation | no opkernel was registered | could not satisfy explicit device",
        explained_by=("cuda_driver", "cuda_init"),
    ),
    Rule(
        "user_error",
        "failed in a CUDA library{error}",
        "Too little free GPU memory often shows this way, so try a smaller batch. "
        "Then run it with CUDA_LAUNCH_BLOCKING=1, and check that cuDNN and CUDA fit the framework.",
        """cudnn_status_ | cublas_status_ | failed to get convolution algorithm | blas*launch failed
        dnn library*failed | unable to find a valid cudnn algorithm | unspecified launch failure
        cuda_error_launch_failed | cuda error: unknown error | failed to create session""",
        explained_by=_GPU_TROUBLE,
    ),
    # The other tasks.
    Rule(
        "nccl",
        "lost a peer in an NCCL call.",
        f"{_SEE_PEER} If none did, run it with NCCL_DEBUG=INFO and check the network.",
        """remote process exited | ncclremoteerror | nccl*closed by remote peer | nccl*connection reset by peer
        nccl communicator was aborted | nccl*connection closed by | nccl*broken pipe""",
        blame=Blame.PEER,
        standing=Standing.ECHO,
    ),
    Rule(
        "nccl",
        "timed out in an NCCL call, waiting for a peer.",
        "Check that every rank makes the same collective calls in the same order, and that none is stuck or slow. "
        "NCCL_DEBUG=INFO shows more.",
        """collective operation timeout | worknccl*timed out | worknccl*timeout | nccl*watchdog got stuck
        nccl operations have failed or timed out | nccl timeout | nccl*taking the entire process down
        nccl*wait timeout | nccl*socket timeout""",
        blame=Blame.PEER,
        standing=Standing.ECHO,
    ),
    Rule(
        "nccl",
        "failed in NCCL.",
        "Run it with NCCL_DEBUG=INFO. Check that each rank has a GPU of its own, "
        "and that NCCL_SOCKET_IFNAME names a network that joins the nodes.",
        """nccl error | nccl_error | ncclerror | ncclsystemerror | ncclinternalerror | ncclunhandledcudaerror
        ncclinvalid | nccl warn | nccl failure | nccl operation*failed | ncclcomminit*failed | ncclallreduce failed
        nccl*unhandled | duplicate gpu detected | setting up nccl communicator""",
        explained_by=(*_GPU_TROUBLE, "shared_memory"),
    ),
    Rule(
        "peer_lost",
        "lost its connection to a peer.",
        f"{_SEE_PEER} If none did, check the network between the nodes.",
        """connection closed by peer | gloo*connection reset | gloo*broken pipe | gloo*read error | gloo*socket closed
        gloo*timed out | gloo*connectfullmesh | gloo*connection refused | tcpstore*broken pipe | distnetworkerror: br
        tcpstore*connection reset | tcpstore server has shut down | distnetworkerror: connection | rendezvousclosed
        distnetworkerror: failed to recv | rendezvousconnectionerror | horovod has been shut down | recvvalue failed
        ^runtimeerror: connection reset by peer | ^runtimeerror: broken pipe | sendbytes failed
        another task died | other tasks*died | coordination service*unavailable | failed to pass monitoredbarrier
        unavailableerror*socket closed | unavailableerror*connection reset""",
        blame=Blame.PEER,
        standing=Standing.ECHO,
    ),
    Rule(
        "peer_lost",
        "timed out waiting for its peers to join.",
        "Check that every task starts, and that all have the same MASTER_ADDR, MASTER_PORT and WORLD_SIZE.",
        """rendezvoustimeouterror | client socket has timed out | diststoreerror*time | ^runtimeerror: socket timeout
        timed out initializing process group | client socket has failed to connect to any""",
        blame=Blame.PEER,
        standing=Standing.ECHO,
    ),
    # The machine and what is installed on it.
    Rule(
        "out_of_memory",
        "ran out of memory.{memory}",
        _LESS_MEMORY,
        """^memoryerror | arraymemoryerror | arrowmemoryerror | std::bad_alloc | cannot allocate memory$
        errno 12] | cannot allocate memory (12) | cannot allocate memory: | out of memory
        memory allocation of*failed | unable to allocate*for an array""",
    ),
    Rule(
        "disk_full",
        "ran out of disk space.",
        _FREE_SPACE,
        """no space left on device | disk quota exceeded | not enough disk space | not enough free disk space
        database or disk is full | enospc""",
    ),
    Rule(
        "disk_full",
        "could not finish writing a file, which most often means a full disk.",
        _FREE_SPACE,
        "pytorchstreamwriter failed writing | inline_container*unexpected pos",
        explained_by=("out_of_memory",),
    ),
    Rule(
        "missing_module",
        "could not import {module}.",
        "Install it {install_where}. If it is your own code, check the working folder and PYTHONPATH.",
        """no module named | modulenotfounderror | packagenotfounderror | distributionnotfound
        importerror*pip install | importerror*not installed | importerror*please install
        requires the*library but it was not found | importerror: missing optional dependency""",
    ),
    Rule(
        "missing_module",
        "could not load {library}.",
        "Install it {install_where}, or add its folder to LD_LIBRARY_PATH.",
        "cannot open shared object file: no such | cannot open shared object file$",
    ),
    Rule(
        "missing_module",
        "found a library in another version than it was built for.",
        "Reinstall the package so that it fits the framework and the system, and check LD_LIBRARY_PATH for old copies.",
        "undefined symbol: | version `*' not found | version 'glibc*not found",
    ),
    Rule(
        "user_error",
        "{failed}{error}",
        "The module is there but lacks that name. Check its version, and look for a circular import.",
        "cannot import name",
    ),
    Rule(
        "command_not_found",
        "could not find a program that it runs.",
        _CHECK_PATH,
        """command not found | ^sh: *: not found$ | /sh: *: not found$ | .sh: *: not found$ | exec: *: not found$
        executable file not found | env: *no such file or directory | bad interpreter: no such
        required file not found | execvp*no such file | unable to find the specified executable""",
    ),
    Rule(
        "permission_denied",
        "was denied access to a file or a device.",
        "Check the owner and mode of the path, and write only to folders of your own. A script needs chmod +x.",
        "permission denied | permissionerror | permissiondeniederror | operation not permitted | read-only file system",
    ),
    Rule(
        "user_error",
        "{failed}{error}",
        "Another program has that port. Take one from Corral: MASTER_PORT, or a name under `ports:`.",
        "address already in use | eaddrinuse",
    ),
    Rule(
        "user_error",
        "{failed}{error}",
        "This often follows from another failure. Look further up in the log.",
        """calledprocesserror | returned non-zero exit status | dataloader worker*exited unexpectedly | ^eoferror$
        ^brokenpipeerror | ^connectionreseterror | pin memory thread exited | brokenprocesspool | ^_queue.empty
        ^queue.empty | terminatedworkererror | rayactorerror | actordiederror | workercrashederror | raytaskerror
        tuneerror | trainingfailederror | engine core initialization failed | engine process failed | enginedeaderror
        error: caught * in * process | error: caught * in replica | ^systemexit | see stack trace*root cause""",
        standing=Standing.WRAPPER,
    ),
    USER_ERROR,
)


def rule_for_exit(exit: Exit) -> Rule:
    return next(rule for rule in RULES if rule.exits and rule.exits(exit))


def rule_for_line(line: str) -> Rule:
    text = marked(without_names(line))
    return next((rule for rule in RULES if has_phrase(text, rule.phrases)), USER_ERROR)
