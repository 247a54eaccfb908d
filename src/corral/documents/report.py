"""The errors and warnings about one document, gathered while it is checked."""

import re
from collections.abc import Iterable

from corral.documents.problems import MAX_PROBLEMS, Problem
from corral.documents.tree import Document, Path
from corral.model.errors import did_you_mean, quoted


class Report:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.errors: list[Problem] = []
        self.warnings: list[Problem] = []
        self._failed: set[Path] = set()
        self._seen: set[tuple[Path, str]] = set()
        self._hints = 0

    def error(self, path: Path, message: str, fragment: str = "") -> None:
        self._failed.add(path)
        self._add(self.errors, path, message, fragment)

    def warn(self, path: Path, message: str, fragment: str = "") -> None:
        self._add(self.warnings, path, message, fragment)

    def excuse(self, path: Path) -> None:
        """Count a value as failed whose error is told elsewhere."""
        self._failed.add(path)

    def failed(self, path: Path) -> bool:
        """Whether this very value has an error already, so that its stand-in should draw no more."""
        return path in self._failed

    def hint(self, word: str, choices: Iterable[str]) -> str:
        """`did_you_mean`, until there are more problems than are shown: it is slow over thousands of names."""
        self._hints += 1
        if self._hints > MAX_PROBLEMS:
            return ""
        return did_you_mean(word, (choice for choice in choices if choice.isprintable() and len(choice) <= 100))

    def _add(self, problems: list[Problem], path: Path, message: str, fragment: str) -> None:
        if len(problems) <= 2 * MAX_PROBLEMS and (path, message) not in self._seen:
            self._seen.add((path, message))
            problems.append(Problem(self.document.line(path, fragment), message))


def quoted_key(key: str) -> str:
    """A key for a message. In `{password:abc}` and `{TOKEN=abc}` the value is part of the key, so it is cut off."""
    return quoted(re.sub(r"(?s)(?<=[:= ]).+", "...", key[:100], count=1))
