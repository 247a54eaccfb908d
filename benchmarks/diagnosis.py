"""The share of failure logs that get the right cause. Exits with 1 under 90%.

    python benchmarks/diagnosis.py FOLDER

FOLDER holds the logs and `labels.json`, a list of {file, code, exit_code, gpus, url}.
"""

import argparse
import json
import sys
from pathlib import Path

from corral.diagnosis import Case, examine
from corral.model.job import Cause, Exit
from corral.model.spec import Role

GOAL = 0.9


def is_right(folder, label):
    log = (folder / label["file"]).read_bytes().decode(errors="replace")
    exit = Exit(0, Cause.EXITED, label.get("exit_code") or 1)
    found = examine(Case(exit, Role(gpus=label.get("gpus")), log))
    if found.code != label["code"]:
        print(f"{label['file']}: {found.code}, but labelled {label['code']}  {label.get('url') or ''}")
        print(f"    {found.evidence or 'no evidence'}")
    return found.code == label["code"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    try:
        labels = json.loads((folder / "labels.json").read_text())
    except (OSError, ValueError) as error:
        parser.error(f"cannot read labels.json: {error}")
    if not labels:
        parser.error("labels.json lists no logs")
    right = sum(is_right(folder, label) for label in labels)
    print(f"{right} of {len(labels)} right: {right / len(labels):.0%} (goal {GOAL:.0%})")
    return 0 if right / len(labels) >= GOAL else 1


if __name__ == "__main__":
    sys.exit(main())
