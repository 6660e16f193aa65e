"""Run a pretrained sentence encoder over the training pairs, as the calibrators' teacher."""

from pathlib import Path

from mlcl_plugins.dialog.calibrator.teacher import write_teacher
from mlcl_plugins.files.writing import protect_inputs
from mlcl_plugins.tasks.dialog_folder import DialogFolder
from mlcl_plugins.text.encoder import SentenceEncoder


def teach(data: Path, out: Path, *, encoder: str) -> None:
    protect_inputs([out], [data])
    folder = DialogFolder(data)
    write_teacher(
        out,
        SentenceEncoder(encoder),
        texts=(folder.raw_text("train", 0), folder.raw_text("train", 1)),
        pairs=folder.pairs("train"),
        quality=folder.quality("train"),
        name=encoder,
    )
