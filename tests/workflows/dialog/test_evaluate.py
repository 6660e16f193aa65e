import json
import math

import pytest
import sacrebleu
from commands import mlcl, mlcl_error
from pytest import approx

from mlcl_plugins.api import InputError, evaluate_responses
from mlcl_plugins.dialog.evaluation.metrics import Evaluator

VECTORS = "3 2\nup 0 1\nright 1 0\ndown 0 -2\n"


@pytest.fixture
def evaluate(tmp_path):
    def run(hypotheses, *references, vectors=None, command=mlcl):
        arguments = []
        for number, text in enumerate((hypotheses, *references)):
            (tmp_path / str(number)).write_text(text, encoding="utf-8")
            arguments += ["--reference"] * bool(number) + [tmp_path / str(number)]
        if vectors:
            (tmp_path / "vectors").write_text(vectors, encoding="utf-8")
            arguments += ["--vectors", tmp_path / "vectors"]
        result = command("dialog", "evaluate", *arguments, "--json")
        return json.loads(result.stdout)[str(tmp_path / "0")] if command is mlcl else result

    return run


def test_bleu_is_one_precision_times_the_brevity_penalty(evaluate):
    found = evaluate("a b c x\n", "a b c d e\n")
    penalty = 100 * math.exp(1 - 5 / 4)
    assert [found[f"bleu{n}"] for n in (1, 2, 3)] == approx(
        [penalty * p for p in (3 / 4, 2 / 3, 1 / 2)]
    )


def test_cumulative_bleu_matches_sacrebleu(evaluate):
    hypotheses = ["The zyzzyva, it's small.", "no", "i like the red one"]
    references = [
        ["the zyzzyva is small.", "No way!", "I like the red car"],
        ["it's small.", "x", "y"],
    ]
    found = evaluate(*("\n".join(lines) for lines in (hypotheses, *references)))
    metric = sacrebleu.BLEU(lowercase=True, max_ngram_order=3, smooth_method="none")
    assert found["cumulative_bleu3"] == approx(metric.corpus_score(hypotheses, references).score)


def test_distinct_is_pooled_and_counts_words(evaluate):
    found = evaluate("a@@ x b\nax b\n", "c\nd\n")
    assert (found["dist1"], found["dist2"], found["length"]) == (0.5, 0.5, 2)


def test_chinese_is_segmented(evaluate):
    found = evaluate("今天天气很好\n", "今天天气很好\n")
    assert found["bleu3"] == 100
    assert found["length"] == 3
    assert {"bleu-tok:zh", "bleu:order-n*bp", "smooth:none"} <= set(found["signature"].split("|"))


def test_embedding_metrics(evaluate):
    found = evaluate("up right\n", "right down up\n", vectors=VECTORS)
    assert found["average"] == approx(0)  # (1, 1) and (1, -1)
    assert found["extrema"] == approx(-1 / math.sqrt(10))  # (1, 1) and (1, -2)
    assert found["greedy"] == approx((1 + 2 / 3) / 2)


def test_an_unknown_word_gets_the_mean_vector_and_the_best_reference_counts(evaluate):
    found = evaluate("zzz\n", "up\n", "right\n", vectors=VECTORS)
    assert found["average"] == approx(math.sqrt(0.5))  # the mean is (1/3, -1/3)


def test_irregular_lines_give_finite_scores(evaluate):
    found = evaluate("\nup\nzero\n", "up\n\nup\n", vectors="up 0 1 \r\n\n. . . 1 1\nzero 0 0\n")
    assert [found[key] for key in ("bleu1", "average", "extrema", "greedy")] == [0, 0, 0, 0]


@pytest.mark.parametrize("line", ["down 0", "down nan 1", "down x y", "down 0.5 0.5 0.5"])
def test_a_bad_vector_is_located(evaluate, line):
    message = evaluate("up\n", "up\n", vectors=f"up 0 1\n{line}\n", command=mlcl_error)
    assert "vectors:2: expected a word and 2 finite numbers" in message


def test_a_system_may_answer_only_the_first_queries(tmp_path):
    (tmp_path / "v").write_text(VECTORS)
    (found,) = Evaluator([["up", "down"]]).statistics([["up"]], vectors=tmp_path / "v")
    assert found.metrics()["greedy"] == approx(1)


def test_unequal_and_empty_files_are_refused(evaluate):
    assert "0 has 2" in evaluate("a\nb\n", "a\n", command=mlcl_error)
    assert "is empty" in evaluate("", "", command=mlcl_error)


def test_echoes_are_counted_when_the_queries_are_given(tmp_path):
    queries = ["Do you like tea?", "Hi!", "Tea or coffee?", "Any news?"]
    responses = ["I LIKE tea.", "hi", "Tea.", ""]
    assert "echo" not in evaluate_responses(responses, queries)
    assert evaluate_responses(responses, responses, queries=queries)["echo"] == 0.5
    with pytest.raises(InputError, match="queries has 3"):
        evaluate_responses(responses, responses, queries=queries[:3])

    ours, asked = tmp_path / "ours", tmp_path / "asked"
    ours.write_text("\n".join(responses) + "\n")
    asked.write_text("\n".join(queries) + "\n")
    arguments = ["dialog", "evaluate", ours, asked, "--reference", ours, "--queries", asked]
    header, *rows, _ = map(str.split, mlcl(*arguments).stdout.splitlines())
    assert [row[1 + header.index("Echo")] for row in rows] == ["0.500", "1.000"]


def test_chinese_echoes_are_counted_on_words():
    responses = ["今天天气很好。", "我想去图书馆"]
    assert evaluate_responses(responses, responses, queries=["今天天气很好吗？"] * 2)["echo"] == 0.5
