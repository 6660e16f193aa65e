import json
import math
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from commands import mlcl, mlcl_error
from pytest import approx
from toy_dialog import (
    generate,
    hypotheses,
    toy_pairs,
)


def respond(toy, text, *options):
    printed = mlcl("dialog", "respond", toy.model, "--json", *options, input=text).stdout
    return [json.loads(line)["responses"] for line in printed.splitlines()]


def test_the_mmi_score_adds_the_reverse_models_own_likelihood(toy):
    from mlcl_plugins.models.loading import load_generator

    options = ["--mmi-path", toy.reverse, "--mmi-length-bonus", 0.3, "--nbest", 4]
    candidates = respond(toy, "what of tea?\nso, jazz at all, do you like it?\n", *options)[0]
    task, reverse = load_generator(toy.reverse, reverse=True)
    query = task.target_dictionary.encode_line("what of tea ?").long()
    for found in candidates:
        source = task.source_dictionary.encode_line(task.tokenizer.encode(found["text"])).long()
        log_probs = reverse(source[None], None, query.roll(1)[None])[0][0].log_softmax(1)
        backward = log_probs[range(5), query].sum().item()
        assert found["backward"] == approx(backward, abs=1e-4)
        assert found["score"] == approx(
            found["forward"] + backward / 2 + 0.3 * (len(source) - 1), abs=1e-4
        )
    assert [c["score"] for c in candidates] == sorted(
        (c["score"] for c in candidates), reverse=True
    )


def test_reranking_adds_the_calibrators_own_score(toy):
    from mlcl_plugins.api import Calibrator

    plain = {c["text"]: c["score"] for c in respond(toy, "what of tea?\n", "--nbest", 5)[0]}
    options = ["--nbest", 5, "--rerank-path", toy.calibrator, "--rerank-weight", 7]
    (reranked,) = respond(toy, "what of tea?\n", *options)
    quality = Calibrator(toy.calibrator).score(("what of tea?", text) for text in plain)
    expected = [score + 7 * q.predicted for score, q in zip(plain.values(), quality, strict=True)]
    assert [c["score"] for c in reranked] == approx(sorted(expected, reverse=True), abs=1e-4)


@pytest.mark.parametrize("mmi", [False, True])
def test_respond_generate_and_interactive_agree(toy, mmi):
    options = ["--mmi-path", toy.reverse, "--beam", 6] if mmi else []
    queries = toy.data / "test.raw.query"
    ours = [best for (best,) in respond(toy, queries.read_text().upper(), *options)]
    for printed in (
        generate(toy, *options),
        generate(toy, *options, "--input", queries, command="interactive"),
    ):
        theirs = [best for (best,) in hypotheses(printed).values()]
        assert [text for _, text in theirs] == [found["text"] for found in ours]
        assert [score * math.log(2) for score, _ in theirs] == approx(
            [f["score"] for f in ours], abs=1e-4
        )


def test_odd_queries_shift_nothing(toy):
    queries = [query for query, _ in toy_pairs()[::25]]
    queries[3], queries[7] = "", "tea " * 2000
    result = mlcl("dialog", "respond", toy.model, input="\n".join(queries) + "\n")
    assert "1 overlong queries" in result.stderr
    alone = [
        mlcl("dialog", "respond", toy.model, input=queries[n]).stdout.strip() for n in (2, 9, 10)
    ]
    together = result.stdout.splitlines()
    assert len(together) == 12
    assert [together[n] for n in (2, 9, 10)] == alone


def test_tuned_weights_travel_in_a_copy_of_the_reverse_model(toy, tmp_path):
    before = toy.reverse.read_bytes()
    arguments = ["dialog", "tune-mmi", toy.model, toy.reverse, toy.data, "--beam", 6, "--out"]
    flags = mlcl(*arguments, tmp_path / "r2.pt").stdout.split(":")[0].split()
    tuned = respond(toy, "what of tea?\n", "--mmi-path", tmp_path / "r2.pt")
    assert tuned == respond(toy, "what of tea?\n", "--mmi-path", toy.reverse, *flags)
    assert "overwrite the input" in mlcl_error(*arguments, toy.reverse)
    assert toy.reverse.read_bytes() == before


def test_a_pipe_is_answered_as_it_arrives_and_in_batches(toy, tmp_path, monkeypatch):
    from mlcl_plugins.workflows.dialog.generation.respond import Responder, respond_to_file

    batches, nbest = [], Responder.nbest

    def recorded(responder, queries, count):
        batches.append(len(queries))
        return nbest(responder, queries, count)

    monkeypatch.setattr(Responder, "nbest", recorded)
    os.mkfifo(tmp_path / "pipe")
    answers = respond_to_file(toy.model, tmp_path / "pipe", nbest=1, beam=1)
    # The pipe closes first, so that a reader that waits for its end fails and does not hang.
    with ThreadPoolExecutor(1) as reader, open(tmp_path / "pipe", "r+b", buffering=0) as pipe:

        def answered(text, count):
            pipe.write(text)
            return [reader.submit(next, answers).result(60)[0] for _ in range(count)]

        assert answered(b"hi\n", 1) == ["hi"]
        assert answered(b"tea?\n" * 30 + b"what of", 30) == ["tea?"] * 30
        assert answered(b" jazz?\n", 1) == ["what of jazz?"]
    assert list(answers) == []
    assert batches == [1, 30, 1]
