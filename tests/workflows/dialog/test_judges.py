"""What every kind of judge does, wherever one is taken."""

import json
import re
import subprocess
import sys
from argparse import Namespace

import numpy as np
import pytest
import torch
from commands import mlcl, mlcl_error
from pytest import approx
from toy_dialog import TOPICS, prepared, toy_pairs, write_table
from toy_pretrained import save_tiny_model

from mlcl_plugins.api import Calibrator, InputError, Responder, clean_log
from mlcl_plugins.dialog.calibrator.pretrained import ENCODERS
from mlcl_plugins.models.loading import load_generator
from mlcl_plugins.workflows.dialog.scoring.score import open_judge
from mlcl_plugins.workflows.dialog.scoring.teach import teach
from mlcl_plugins.workflows.dialog.weighting.weigh_context import weigh_by_context

CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
KINDS = ["default", "cnn", "fitted", "reward model", "cross-encoder", "file", "callable"]
PAIRS = [("what of tea?", "tea is great"), ("what of jazz?", "i don't know at all"), ("hi", "well")]
BY_LENGTH = """
from pathlib import Path

def score(conversations):
    print("scoring")
    with Path(__file__).with_name("asked").open("a") as asked:
        asked.writelines(chat[-1]["content"] + "\\n" for chat in conversations)
    return [len(chat[-1]["content"]) - 5 for chat in conversations]
"""


def chat(*texts):
    roles = ("user", "assistant")
    return [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]


def by_length(conversations):
    return [len(messages[-1]["content"]) - 5 for messages in conversations]


def own_judge(folder, code=BY_LENGTH):
    (folder / "own.py").write_text(code)
    return f"{folder}/own.py:score"


@pytest.fixture(scope="module")
def reward_model(tmp_path_factory):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    root = tmp_path_factory.mktemp("reward")
    base = save_tiny_model(root / "base")
    torch.manual_seed(0)
    model = AutoModelForSequenceClassification.from_pretrained(base, num_labels=1)
    model.save_pretrained(root / "reward")
    AutoTokenizer.from_pretrained(base).save_pretrained(root / "reward")
    return root / "reward"


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    root = tmp_path_factory.mktemp("fitted")
    arguments = [write_table(root / "t", toy_pairs()[:60]), "--out", root / "c.pt"]
    mlcl("dialog", "calibrate", *arguments, "--encoder", save_tiny_model(root / "base"))
    return root / "c.pt"


@pytest.fixture(params=KINDS)
def name(request, tmp_path):
    needs = {"default": ENCODERS, "cross-encoder": [CROSS_ENCODER]}
    for model in needs.get(request.param, ()):
        request.getfixturevalue("pretrained")(model)
    return {
        "default": lambda: "default",
        "cnn": lambda: request.getfixturevalue("toy").calibrator,
        "fitted": lambda: request.getfixturevalue("fitted"),
        "reward model": lambda: request.getfixturevalue("reward_model"),
        "cross-encoder": lambda: CROSS_ENCODER,
        "file": lambda: own_judge(tmp_path),
        "callable": lambda: by_length,
    }[request.param]()


def test_each_kind_scores_in_order_whatever_the_batch_and_the_form_of_a_message(name):
    judge, chats = open_judge(name), [chat(*pair) for pair in PAIRS]
    scores = judge.score(chats)
    assert len(set(scores)) == len(chats) and all(type(score) is float for score in scores)
    assert [judge.score([one])[0] for one in chats] == approx(scores, abs=0.03)
    assert judge.score([]) == judge.screen([]) == []
    assert all(0 <= chance <= 1 for chance in judge.screen(chats))
    assert judge.languages == ({"en"} if name == "default" else None)

    in_parts = {"role": "user", "content": [{"type": "text", "text": PAIRS[0][0]}]}
    assert judge.score([[in_parts, chats[0][1]]]) == approx(scores[:1], abs=0.03)
    system = {"role": "system", "content": "be brief"}
    odd = [chat("tea?", ""), [system, *chat("a", "b", "tea? " * 900, "tea is great. " * 300)]]
    assert np.isfinite(judge.score(odd)).all()


def test_each_kind_scores_cleans_and_reranks(name, toy, tmp_path):
    expected = open_judge(name).score([chat(*pair) for pair in PAIRS])
    assert [score.pt for score in Calibrator(name).score(PAIRS)] == approx(expected, abs=0.03)
    table = write_table(tmp_path / "t.tsv", PAIRS)
    if not callable(name):
        _, *rows = mlcl("dialog", "score", name, table).stdout.splitlines()
        assert [float(row.split("\t")[3]) for row in rows] == approx(expected, abs=0.03)

    two = [PAIRS[0], ("what of jazz?", "so jazz is great to hear")]
    best = two[np.argmax(open_judge(name).score([chat(*pair) for pair in two]))]
    clean_log(write_table(table, two), tmp_path / "kept.tsv", calibrator=name, keep=0.5)
    assert (tmp_path / "kept.tsv").read_text().splitlines()[1:] == ["\t".join(best)]

    (found,) = Responder(toy.model, rerank_path=name, rerank_weight=2).nbest(["what of tea?"], 3)
    quality = Calibrator(name).score(("what of tea?", each.text) for each in found)
    added = [each.score - each.forward / (each.tokens + 1) for each in found]
    assert added == approx([2 * score.predicted for score in quality], abs=0.1)


def test_each_kind_teaches_and_weighs_within_zero_and_one(name, adapted, tmp_path):
    rows = [(query, re.sub("|".join(TOPICS), "tea", answer)) for query, answer in toy_pairs()[:40]]
    data = prepared(write_table(tmp_path / "t", rows), tmp_path / "data")
    teach(data, tmp_path / "lesson", calibrator=name, max_pairs=8)
    weigh_by_context(str(adapted.base), name, data, tmp_path / "weights", precision="fp32")
    for path in ("lesson/scores.npy", "weights/pairs.npy"):
        scores = np.load(tmp_path / path)
        assert 0 <= scores.min() < scores.max() <= 1


@pytest.mark.parametrize("name", ["default", "an/unfetched-model", "own.py:score"])
def test_where_only_a_cnn_can_work_one_message_says_so_and_no_code_runs(name, toy, tmp_path):
    name = own_judge(tmp_path, "raise SystemExit") if ".py" in name else name
    table = write_table(tmp_path / "t", PAIRS)
    for command, source in {"explain": table, "weigh": toy.data}.items():
        said = mlcl_error("dialog", command, toy.model, name, source, "--out", tmp_path / "out")
        assert "only a CNN calibrator can" in said


def test_options_that_fairseq_may_have_read_from_a_checkpoint_run_no_code(toy, tmp_path):
    task, model = load_generator(toy.model, rerank_path=own_judge(tmp_path, "raise SystemExit"))
    with pytest.raises(InputError, match="fairseq's commands never run"):
        task.build_generator([model], Namespace(beam=2))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return 1 / 0", "own.py:score failed at line 2 with ZeroDivisionError"),
        ("raise SystemExit(3)", "failed at line 2 with SystemExit"),
        ("return (1 / 0 for _ in chats)", "failed at line 2 with ZeroDivisionError"),
        ("return (", "failed with SyntaxError"),
        ("return [1]", "returned 1 scores for 3 conversations"),
        ("return [1, float('nan'), 1]", 'gave nan to the answer "i don\'t know at all"'),
        ("return None", "returned 'None'"),
        ("return '123'", "returned \"'123'\""),
        ("return dict(enumerate(chats))", 'returned "{0: '),
        ("return [[1, 2]] * 3", "one finite number for each conversation"),
        ("pass\ndel score", "own.py has no function 'score'"),
    ],
)
def test_a_faulty_function_gets_one_message(tmp_path, body, cause):
    name = own_judge(tmp_path, f"def score(chats):\n    {body}\n")
    table, out = write_table(tmp_path / "t", PAIRS), tmp_path / "out.tsv"
    assert cause in mlcl_error("dialog", "score", name, table, "--out", out)
    assert not out.exists()


def test_a_function_is_asked_once_for_each_conversation_until_its_file_changes(tmp_path):
    name, table, out = own_judge(tmp_path), tmp_path / "t.tsv", tmp_path / "out.tsv"

    def asked_for(pairs):
        (tmp_path / "asked").write_text("")
        mlcl("dialog", "score", name, write_table(table, pairs), "--out", out)
        return (tmp_path / "asked").read_text().splitlines()

    assert asked_for(PAIRS[:2] * 2) == [answer for _, answer in PAIRS[:2]]
    assert asked_for(PAIRS[::-1]) == ["well"]
    assert (tmp_path / "out.tsv.scores").stat().st_mode & 0o777 == 0o600
    own_judge(tmp_path, BY_LENGTH.replace("- 5", "- 4"))
    assert len(asked_for(PAIRS)) == 3


def test_a_function_sees_roles_names_its_languages_and_needs_no_torch(tmp_path):
    (tmp_path / "beside.py").write_text("ROLES = ['user', 'assistant']")
    name = own_judge(
        tmp_path,
        "from beside import ROLES\n"
        "def score(chats): return [[m['role'] for m in chat] == ROLES for chat in chats]\n"
        "score.languages = ['de', 'fr']",
    )
    program = (
        "import sys; from mlcl_plugins.workflows.dialog.scoring import scored_log;"
        f"judge = scored_log.open_judge({name!r});"
        f"print(judge.score([{json.dumps(chat('a', 'b'))}]), sorted(judge.languages),"
        "'torch' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert printed.stdout.strip() == "[1.0] ['de', 'fr'] False", printed.stderr


def test_a_reward_model_reads_its_own_template_and_the_end_of_any_answer(reward_model):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    messages = chat("hi", "well", *PAIRS[0])
    tokenizer = AutoTokenizer.from_pretrained(reward_model)
    tokens = tokenizer.apply_chat_template(messages, return_tensors="pt", return_dict=True)
    expected = AutoModelForSequenceClassification.from_pretrained(reward_model)(**tokens).logits
    judge = open_judge(reward_model)
    assert judge.score([messages]) == approx([expected.item()], abs=1e-5)

    parts, is_cut = judge._parts(chat("hi", "tea is great " * 2000 + "jazz"))
    assert len(parts) > 1 and not is_cut
    assert "jazz" in tokenizer.decode(parts[-1]["input_ids"])


def test_a_model_that_is_no_reward_model_is_refused(adapted):
    with pytest.raises(InputError, match="is no reward model"):
        open_judge(adapted.base)
