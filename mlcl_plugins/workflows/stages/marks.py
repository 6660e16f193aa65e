"""What RUN/.stages remembers of a stage."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mlcl_plugins.files.writing import write_lines

State = Literal["started", "done"]


@dataclass(frozen=True)
class Marks:
    """NAME.started and NAME.done hold the fingerprint with which the stage got that far."""

    run: Path
    name: str

    def path(self, suffix: str) -> Path:
        return self.run / ".stages" / f"{self.name}.{suffix}"

    def read(self, state: State) -> str | None:
        path = self.path(state)
        return path.read_text().strip() if path.exists() else None

    def write(self, state: State, fingerprint: str) -> None:
        write_lines(self.path(state), [fingerprint])

    def remove(self, state: State) -> None:
        self.path(state).unlink(missing_ok=True)
