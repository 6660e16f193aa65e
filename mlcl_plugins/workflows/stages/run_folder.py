"""RUN as a whole: whose it is."""

from pathlib import Path

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.writing import MANIFEST, RUN_KIND, claim_folder, write_json


def claim_run(run: Path, family: str | None) -> None:
    """Make or reopen RUN. Recipes of different families would overwrite each other's results."""
    manifest = claim_folder(run, kind=RUN_KIND)
    if family and "family" not in manifest:
        write_json(run / MANIFEST, manifest | {"family": family})
    elif family and manifest["family"] != family:
        raise InputError(
            f"{run} holds results of the {manifest['family']} recipe, which this one "
            "would overwrite. Choose another RUN."
        )
