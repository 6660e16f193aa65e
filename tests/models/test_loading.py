import os

import pytest
import torch
from commands import mlcl_error
from toy_dialog import (
    generate,
)

from mlcl_plugins.files.errors import InputError


def test_the_wrong_kind_of_checkpoint_is_named(toy, tmp_path):
    cut, newer = tmp_path / "cut.pt", tmp_path / "newer.pt"
    cut.write_bytes(toy.model.read_bytes()[:2000])
    state = torch.load(toy.model)
    state["task_state"]["format_version"] = 99
    torch.save(state, newer)
    for arguments, message in [
        (["respond", toy.calibrator], "was trained with --task rank_calibration"),
        (["respond", toy.reverse], "is a reverse model"),
        (["respond", toy.model, "--mmi-path", toy.model], "is a forward model"),
        (["respond", cut], "not a whole fairseq checkpoint"),
        (["respond", toy.table], "not a whole fairseq checkpoint"),
        (["respond", newer], "Upgrade mlcl"),
        (["score", toy.model, toy.table], "was trained with --task contrastive_dialog"),
    ]:
        assert message in mlcl_error("dialog", *arguments, input="hi\n")
    with pytest.raises(InputError, match="not a checkpoint of --task contrastive_dialog"):
        generate(toy, "--path", toy.calibrator)


def test_a_checkpoint_that_holds_code_is_refused(toy, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(torch.load(toy.model) | {"extra": MakesFolder()}, tmp_path / "m.pt")
    assert "plain values" in mlcl_error("dialog", "respond", tmp_path / "m.pt", input="hi\n")
    assert not (tmp_path / "ran").exists()
