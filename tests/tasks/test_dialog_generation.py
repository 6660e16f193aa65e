import shutil

import pytest
from commands import fairseq
from toy_dialog import (
    GENERATOR,
    SIZES,
    generate,
    hypotheses,
    prepared,
    toy_pairs,
    train,
    write_table,
)

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import read_lines


def test_a_reverse_checkpoint_generates_in_its_own_direction(toy):
    printed = generate(toy, "--path", toy.reverse)
    assert f"T-0\t{read_lines(toy.data / 'test.raw.query')[0]}\n" in printed


def test_another_dictionary_is_refused(toy, tmp_path):
    data = prepared(write_table(tmp_path / "t", toy_pairs()[:60]), tmp_path / "data")
    with pytest.raises(InputError, match="differs from that of the checkpoint"):
        fairseq("generate", data, "--task", "contrastive_dialog", "--path", toy.model)
    for folder, start, message in [
        (data, toy.model, "differs from that of"),
        (toy.data, toy.reverse, "the other direction"),
        (toy.data, toy.calibrator, "was trained with --task rank_calibration"),
    ]:
        with pytest.raises(InputError, match=message):
            train(folder, tmp_path / "m", *GENERATOR, *SIZES, "--finetune-from-model", start)


def test_a_skipped_input_is_reported_and_shifts_nothing(toy, tmp_path, caplog):
    queries = read_lines(toy.data / "test.query")[:12]

    def responses(lines, *options):
        data = shutil.copytree(toy.data, tmp_path / "data", dirs_exist_ok=True)
        for side in ("query", "response"):
            (tmp_path / f"new.{side}").write_text("\n".join(lines) + "\n")
        sides = ["-s", "query", "-t", "response", "--testpref", tmp_path / "new"]
        dictionary = toy.data / "dict.query.txt"
        files = ["--srcdict", dictionary, "--tgtdict", dictionary]
        fairseq("preprocess", *sides, *files, "--destdir", data)
        options = ["--task", "contrastive_dialog", "--path", toy.model, *options]
        return {n: h[0][1] for n, h in hypotheses(fairseq("generate", data, *options)).items()}

    expected = responses(queries)
    del expected[4]
    queries[4] = "tea " * 1100
    with pytest.raises(InputError, match="line 5 is longer"):
        responses(queries)
    assert responses(queries, "--skip-invalid-size-inputs-valid-test") == expected
    assert "first few sample ids=[4]" in caplog.text
