"""What RUN/.stages remembers of a stage."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mlcl_plugins.files.writing import write_lines
from mlcl_plugins.workflows.stages.inventory import Inventory

State = Literal["started", "done"]


@dataclass(frozen=True)
class Marks:
    """NAME.started and NAME.done hold the fingerprint with which the stage got that far.

    NAME.files holds the inventory of its last result. The first release wrote none.
    """

    run: Path
    name: str

    def path(self, suffix: str) -> Path:
        return self.run / ".stages" / f"{self.name}.{suffix}"

    def read(self, state: State) -> str | None:
        path = self.path(state)
        return path.read_text("ascii", "replace").strip() if path.exists() else None

    def write(self, state: State, fingerprint: str) -> None:
        write_lines(self.path(state), [fingerprint])

    def remove(self, state: State) -> None:
        self.path(state).unlink(missing_ok=True)

    def result(self) -> str | None:
        """What stands for this stage in the fingerprints of later ones."""
        if not (fingerprint := self.read("done")):
            return None
        inventory = self.inventory(fingerprint)
        return fingerprint + inventory.edition if inventory else fingerprint

    def inventory(self, fingerprint: str) -> Inventory | None:
        found = Inventory.read(self.path("files"))
        return found if found and found.fingerprint == fingerprint else None

    def write_inventory(self, inventory: Inventory) -> None:
        """A stage may write into an earlier one's folder. A file is its latest writer's alone."""
        for path in self.path("files").parent.glob("*.files"):
            other = None if path == self.path("files") else Inventory.read(path)
            if other and (taken := other.files.keys() & inventory.files.keys()):
                other.files = {name: e for name, e in other.files.items() if name not in taken}
                other.write(path)
        inventory.write(self.path("files"))
