"""Earlier turns and preferences, from a log to the answers. Never regenerate version-3.zip."""

import itertools
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from commands import fairseq, mlcl
from pytest import approx
from toy_dialog import CALIBRATOR, GENERATOR, SIZES, TRANSFORMER, hypotheses, prepared, train

from mlcl_plugins.api import Calibrator, Responder
from mlcl_plugins.dialog.calibrator.earlier_turns import split_turns
from mlcl_plugins.dialog.data.exact import exact_pairs
from mlcl_plugins.dialog.data.history import History, latest_turns
from mlcl_plugins.dialog.data.tokens import Ragged
from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.models.loading import load_generator, load_scorer
from mlcl_plugins.tasks.dialog_folder import DialogFolder

SPLITS = ("train", "valid", "test")
TOPICS = ["tea", "jazz", "snow"]


def write_log(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def remembering():
    """Only the earlier turns tell the answer, and the curt answer is the rejected one."""
    for number, topic in enumerate(TOPICS * 50):
        history = [f"i like {topic}", "good"]
        answers = {"chosen": f"{topic} , friend", "rejected": f"{topic}"}
        yield {"history": history, "prompt": f"which {number} ?", "dialogue": number, **answers}


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    data = prepared(write_log(folder / "log.jsonl", remembering()), folder / "data")
    # The LSTM takes hundreds of updates to notice its source.
    sizes = [*TRANSFORMER, "--dropout", 0, "--lr", 0.01, "--batch-size", 16]
    return SimpleNamespace(
        log=folder / "log.jsonl",
        data=data,
        model=train(data, folder / "m", *GENERATOR, *sizes, updates=50),
        reverse=train(data, folder / "r", *GENERATOR, *SIZES, "--reverse"),
        calibrator=train(data, folder / "c", *CALIBRATOR, updates=30),
    )


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("version-1.zip"), tmp_path / "old")
    return tmp_path / "old"


def about(topic):
    return [f"i like {topic}", "good", "which 3 ?"]


def test_a_long_context_loses_its_oldest_part_and_is_counted(tmp_path):
    turns = [["a b c d", "e f g"], ["h"], []]
    records = [{"history": t, "query": f"q{n}", "response": f"r{n}"} for n, t in enumerate(turns)]
    records += [{"history": [], "query": "one word too many", "response": "r"}]
    log, data = write_log(tmp_path / "log.jsonl", records), tmp_path / "data"
    printed = mlcl("dialog", "prepare", log, "--out", data, "--max-length", 3).stdout
    sources = {line for split in SPLITS for line in read_lines(data / f"{split}.query")}
    assert sources == {"d <s> e f g <s> q0", "h <s> q1", "q2"}
    assert "2 pairs have up to 3 earlier turns; 1 lost their oldest part" in printed
    assert "dropped 1: longer than 3" in printed
    assert ("a b c d", "e f g") in [p.history for s in SPLITS for p in exact_pairs(data, s)]


def test_without_earlier_turns_the_folder_is_that_of_a_plain_table(tmp_path):
    records = [{"query": f"q {n}", "response": f"r {n}", "dialogue": n // 2} for n in range(30)]
    write_log(tmp_path / "a.jsonl", records)
    write_log(tmp_path / "b.jsonl", [record | {"history": ["x"]} for record in records])
    mlcl("dialog", "prepare", tmp_path / "a.jsonl", "--out", tmp_path / "a")
    mlcl("dialog", "prepare", tmp_path / "b.jsonl", "--out", tmp_path / "b", "--history", 0)
    first, second = ({p.name: p.read_bytes() for p in (tmp_path / n).iterdir()} for n in "ab")
    assert first == second
    assert "history" not in json.loads(first["mlcl.json"])


def test_a_conversation_stays_in_one_split(tmp_path):
    records = [{"messages": [f"{turn} {n}" for turn in "abcd"]} for n in range(30)]
    mlcl("dialog", "prepare", write_log(tmp_path / "log", records), "--out", tmp_path / "data")
    homes = {
        (p.query[2:], split) for split in SPLITS for p in exact_pairs(tmp_path / "data", split)
    }
    assert len(homes) == 30


def test_a_batch_splits_as_its_rows_do():
    rows = [[5, 6, 0, 7, 0, 8, 2], [9, 9, 9, 9, 2], [4, 0, 2]]
    batch = torch.from_numpy(Ragged.of(rows).padded(np.arange(3)))
    older, rest = split_turns(batch)
    assert older.tolist() == [[5, 6, 0, 7, 0], [1] * 5, [4, 0, 1, 1, 1]]
    assert rest.tolist() == [[8, 2, 1, 1, 1], rows[1], [2, 1, 1, 1, 1]]
    for history, place in itertools.product(range(3), range(3)):
        found = split_turns(batch, history)[1][place]
        assert found[found != 1].tolist() == latest_turns(np.array(rows[place]), history).tolist()
    assert History(2, 3).encode(["a", "b", "c d", "q"], str) == (["c", "d", "<s>", "q"], True)


def test_the_generator_answers_from_the_earlier_turns(chat):
    expected = [f"{topic}, friend" for topic in TOPICS]
    assert Responder(chat.model).respond([about(topic) for topic in TOPICS]) == expected
    lines = "\n".join(json.dumps({"messages": about(topic)}) for topic in TOPICS)
    assert mlcl("dialog", "respond", chat.model, input=lines).stdout.splitlines() == expected


def test_raw_text_and_binarised_text_get_the_same_answers(chat):
    options = [chat.data, "--task", "contrastive_dialog", "--path", chat.model]
    batch = hypotheses(fairseq("generate", *options))
    raw = hypotheses(fairseq("interactive", *options, "--input", chat.data / "test.exact.jsonl"))
    assert [found[0][1] for found in raw.values()] == [found[0][1] for found in batch.values()]
    assert [f[0][0] for f in raw.values()] == approx([f[0][0] for f in batch.values()], abs=1e-3)


def test_the_reverse_term_is_over_the_query_alone(chat, tmp_path):
    task = load_generator(chat.reverse, reverse=True, data=str(chat.data)).task
    assert set(task.pairs("train").responses.sizes) == {4}
    responder = Responder(chat.model, mmi_path=chat.reverse, beam=1)
    (short,), (long,) = responder.nbest([about("tea"), ["good", *about("tea")]], 1)
    assert (short.text, short.backward) == (long.text, approx(long.backward))
    assert short.forward != long.forward
    mlcl("dialog", "tune-mmi", chat.model, chat.reverse, chat.data, "--out", tmp_path / "mmi.pt")


def test_the_calibrator_learns_the_earlier_turns_and_the_preferences(chat):
    def scores(answer, shift=0):
        asked = [about(topic) for topic in np.roll(TOPICS, shift)]
        pairs = [(a[-1], answer.format(t), a[:-1]) for a, t in zip(asked, TOPICS, strict=True)]
        return Calibrator(chat.calibrator).score(pairs)

    chosen, swapped = scores("{} , friend"), scores("{} , friend", shift=1)
    assert min(score.ns for score in chosen) > max(score.ns for score in swapped)
    assert all(a.pair > b.pair + 0.15 for a, b in zip(chosen, scores("{}"), strict=True))


def test_stored_weights_have_the_scores_that_text_gets(chat, tmp_path):
    weights = tmp_path / "weights"
    options = ["--out", weights, "--subset", 50, "--rollouts", 1]
    mlcl("dialog", "weigh", chat.model, chat.calibrator, chat.data, *options)
    texts = [pair.texts for pair in exact_pairs(chat.data, "train")]
    expected = [[s.ns, s.pt, s.pair] for s in Calibrator(chat.calibrator).score(texts)]
    assert np.load(weights / "pairs.npy") == approx(np.array(expected), abs=2e-3)
    mlcl("dialog", "explain", chat.model, chat.calibrator, chat.log, "--out", tmp_path / "e.html")


def test_score_takes_conversations(chat, tmp_path):
    def conversation(said, answered):
        messages = [*about(said), f"{answered} , friend"]
        return {"id": answered, "messages": messages}

    log = write_log(tmp_path / "log.jsonl", [conversation("tea", t) for t in ("jazz", "tea")])
    printed = mlcl("dialog", "score", chat.calibrator, log).stdout
    header, *rows = (line.split("\t") for line in printed.splitlines())
    assert header == ["line", "turn", "id", "query", "response", "ns", "pt", "pair", "predicted"]
    assert [row[:2] for row in rows] == [["1", "2"], ["1", "4"], ["2", "2"], ["2", "4"]]
    (score,) = Calibrator(chat.calibrator).score([(*rows[3][3:5], about("tea")[:-1])])
    assert float(rows[3][5]) == approx(score.ns, abs=1e-5)


def test_checkpoints_of_version_1_read_no_earlier_turns(old):
    responder, calibrator = Responder(old / "model.pt"), Calibrator(old / "calibrator.pt")
    assert responder.nbest([["jazz", "snow", "tea?"]], 2) == responder.nbest(["tea?"], 2)
    assert calibrator.score([("tea?", "tea", ["jazz"])]) == calibrator.score([("tea?", "tea")])


def test_models_without_history_go_on_to_data_with_it(chat, tmp_path):
    plain = tmp_path / "plain"
    shutil.copytree(chat.data, plain)
    manifest = json.loads((plain / "mlcl.json").read_text())
    (plain / "mlcl.json").write_text(json.dumps(manifest | {"history": {}}))
    calibrator = train(plain, tmp_path / "c", *CALIBRATOR)
    model = train(plain, tmp_path / "m", *GENERATOR, *SIZES)
    assert set(load_generator(model, data=str(chat.data)).task.pairs("test").queries.sizes) == {4}
    task = load_generator(chat.model).task
    long, short, answer = (
        task.source_dictionary.encode_line(text, add_if_not_exist=False).long()[None]
        for text in ("jazz <s> tea ?", "tea ?", "tea")
    )
    scorer, owner = load_scorer(calibrator, task), torch.zeros(1, dtype=torch.long)
    assert torch.equal(scorer(long)(owner, answer), scorer(short)(owner, answer))

    weights = tmp_path / "weights"
    mlcl("dialog", "weigh", model, calibrator, chat.data, "--out", weights, "--subset", 20)
    options = ["--weights-path", weights, "--finetune-from-model", model]
    tuned = train(chat.data, tmp_path / "m2", *GENERATOR, *SIZES, *options)
    assert load_generator(tuned).task.history == (3, 100)
    train(chat.data, tmp_path / "c2", *CALIBRATOR, "--finetune-from-model", calibrator)


def test_files_of_version_3_still_open(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("version-3.zip"), tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    folder = DialogFolder(tmp_path / "data")
    assert folder.history == (3, 100)
    assert folder.chat_pairs("test")[0].rejected in TOPICS
    log = write_log(tmp_path / "log", [{"history": ["tea " * 200], "query": "a", "response": "b"}])
    assert "1 contexts were" in mlcl("dialog", "score", tmp_path / "calibrator.pt", log).stderr
    assert Responder(tmp_path / "model.pt").respond([about("jazz")]) == ["jazz, friend"]
    (score,) = Calibrator(tmp_path / "calibrator.pt").score([expected["pair"]])
    assert [score.ns, score.pt, score.pair] == approx(expected["scores"], abs=1e-4)
    assert folder.rejected("test", folder.response_symbols).sizes.tolist() == [2] * 15
