"""A job's prerequisites, and the finding of those that a role names."""

from collections.abc import Sequence

from corral.documents import Path, Report, validate
from corral.formats.openpai.protocol import DockerImage, Prerequisite
from corral.formats.openpai.references import Scope
from corral.formats.rules import check_image
from corral.model.errors import quoted
from corral.model.spec import RegistryLogin


class Prerequisites:
    """Each is known by its path in the file."""

    def __init__(self, report: Report, listed: Sequence[Prerequisite]) -> None:
        self._report = report
        self.by_path: dict[Path, Prerequisite] = {("prerequisites", i): item for i, item in enumerate(listed)}
        self._by_type: dict[str | None, dict[str, Path]] = {None: {}}  # None: of any type
        for path, item in self.by_path.items():
            names = self._by_type.setdefault(item.type, {})
            if item.name and item.type and item.name in names:
                report.error((*path, "name"), f"Two {item.type} prerequisites are named {quoted(item.name)}.")
            names[item.name] = self._by_type[None][item.name] = path
        self._images = {
            path: validate(report, DockerImage, path)
            for path, item in self.by_path.items()
            if item.type == "dockerimage"
        }

    def find(self, name: str, where: Path, type: str | None = None) -> Path | None:
        """Reports at `where` if there is none."""
        names = self._by_type.get(type, {})
        if name in names:
            return names[name]
        untyped = name in self._by_type.get("", {})
        if not (untyped or self._report.failed(where) or self._report.failed(("prerequisites",))):
            hint = self._report.hint(name, names) or " Add it under prerequisites, and give its name here."
            kind = f"{type} prerequisite" if type else "prerequisite"
            self._report.error(where, f"There is no {kind} named {quoted(name)}.{hint}")
        return None

    def needed(self, names: Sequence[str], where: Path) -> list[Path]:
        """Those that are named and all that they `require`, each once and after its requirements."""
        finished: dict[Path, bool] = {}
        order = []
        stack = [(name, (*where, i), False) for i, name in reversed(list(enumerate(names)))]
        while stack:
            name, mention, leaving = stack.pop()
            if (path := self.find(name, mention)) is None:
                continue
            if leaving:
                finished[path] = True
                order.append(path)
            elif path not in finished:
                finished[path] = False
                stack.append((name, mention, True))
                required = reversed(list(enumerate(self.by_path[path].require)))
                stack += [(other, (*path, "require", i), False) for i, other in required]
            elif not finished[path]:
                self._report.error(mention, f"The prerequisite {quoted(name)} requires itself, through this line.")
        return order

    def image(self, path: Path, scope: Scope) -> tuple[str, RegistryLogin | None]:
        image = self._images[path]
        errors = len(self._report.errors)
        uri = scope.fill(image.uri, (*path, "uri")).strip()
        if len(self._report.errors) == errors and scope.allowance.left >= 0:
            check_image(self._report, (*path, "uri"), uri)
        if not (auth := image.auth) or not auth.model_fields_set & set(auth.known_keys()):
            return uri, None

        def fill(key: str, text: str | None) -> str | None:
            if text is None or (key == "password" and "$secrets" not in text and "$parameters" not in text):
                return text  # no message may quote a piece of a plain password
            return scope.fill(text, (*path, "auth", key)).strip()

        return uri, RegistryLogin(
            fill("registryuri", auth.registryuri), fill("username", auth.username), fill("password", auth.password)
        )
