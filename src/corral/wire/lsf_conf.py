"""What lsf.conf says. LSF's clients read there how a site counts memory."""


def settings(memory_unit: str, memory_per: str) -> dict[str, str]:
    """Without the second, Nextflow divides a job's limit by its slots. It looks for the third here too."""
    per_slot = memory_per == "slot"
    return {
        "LSF_UNIT_FOR_LIMITS": memory_unit,
        "LSB_JOB_MEMLIMIT": "N" if per_slot else "Y",
        "RESOURCE_RESERVE_PER_TASK": "Y" if per_slot else "N",
    }


def text(values: dict[str, str]) -> str:
    return "".join(f"{name}={value}\n" for name, value in values.items())
