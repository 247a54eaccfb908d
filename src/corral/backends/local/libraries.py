"""Where this machine keeps the NVIDIA libraries that programs load by name."""

import glob
import os
import subprocess
from contextlib import suppress
from functools import cache

_PLACES = {
    "libcuda.so.1": ("/usr/local/nvidia/lib64", "/usr/local/nvidia/lib", "/usr/lib/wsl/lib", "/usr/lib/nvidia*"),
    "libcupti.so": ("/usr/local/cuda/extras/CUPTI/lib64", "/usr/local/cuda*/extras/CUPTI/lib64"),
}


@cache
def cuda_folders() -> dict[str, str]:
    """Only those that the loader does not find by itself."""
    known = ""
    with suppress(OSError, subprocess.TimeoutExpired):
        known = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, errors="replace", timeout=5).stdout
    folders = {}
    for name, places in _PLACES.items():
        found = [path for place in places for path in sorted(glob.glob(f"{place}/{name}*"))]
        if found and f"\t{name}" not in known:
            folders[name] = os.path.dirname(found[0])
    return folders
