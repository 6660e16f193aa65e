import gzip
import json
import math
import shutil

import pytest
import torch
from commands import fairseq, mlcl, mlcl_error
from pytest import approx
from toy_dialog import GENERATOR, SIZES, hypotheses, prepared, toy_pairs, train, write_table

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import read_lines


def generate(toy, *options, command="generate"):
    return fairseq(command, toy.data, "--task", "contrastive_dialog", "--path", toy.model, *options)


def respond(toy, text, *options):
    printed = mlcl("dialog", "respond", toy.model, "--json", *options, input=text).stdout
    return [json.loads(line)["responses"] for line in printed.splitlines()]


def test_mmi_with_zero_weights_keeps_the_unnormalised_order(toy):
    beam = ["--beam", 8, "--nbest", 8]
    plain = hypotheses(generate(toy, *beam, "--unnormalized"))
    mmi = [*beam, "--mmi-path", toy.reverse, "--mmi-length-bonus", 0, "--mmi-weight"]
    assert hypotheses(generate(toy, *mmi, 0)) == plain
    assert hypotheses(generate(toy, *mmi, 2)) != plain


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


def test_generation_shards_cover_the_split_once(toy):
    options = ["--batch-size", 8, "--distributed-world-size", 2, "--distributed-rank"]
    first, second = (hypotheses(generate(toy, *options, rank)) for rank in (0, 1))
    assert first and second and not first.keys() & second.keys()
    assert first | second == hypotheses(generate(toy, "--batch-size", 8))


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


def test_a_reverse_checkpoint_generates_in_its_own_direction(toy):
    printed = generate(toy, "--path", toy.reverse)
    assert f"T-0\t{read_lines(toy.data / 'test.raw.query')[0]}\n" in printed


def test_tuned_weights_travel_in_a_copy_of_the_reverse_model(toy, tmp_path):
    before = toy.reverse.read_bytes()
    arguments = ["dialog", "tune-mmi", toy.model, toy.reverse, toy.data, "--beam", 6, "--out"]
    flags = mlcl(*arguments, tmp_path / "r2.pt").stdout.split(":")[0].split()
    tuned = respond(toy, "what of tea?\n", "--mmi-path", tmp_path / "r2.pt")
    assert tuned == respond(toy, "what of tea?\n", "--mmi-path", toy.reverse, *flags)
    assert "overwrite the input" in mlcl_error(*arguments, toy.reverse)
    assert toy.reverse.read_bytes() == before


def test_score_keeps_the_table_and_prefers_the_fitting_response(toy, tmp_path):
    rows = [("what of tea?", "tea is great", "x"), ("what of tea?", "jazz is great", "y")]
    table = write_table(tmp_path / "t", rows, ("Query", "response", "note"))
    header, *lines = mlcl("dialog", "score", toy.calibrator, table).stdout.splitlines()
    assert header.split("\t") == ["Query", "response", "note", "ns", "pt", "pair", "predicted"]
    assert [tuple(line.split("\t")[:3]) for line in lines] == rows
    good, bad = ([float(value) for value in line.split("\t")[3:]] for line in lines)
    assert good[3] == approx(sum(good[:3]) / 3, abs=1e-5)
    assert good[3] > bad[3]


def test_filter_leaves_rows_unchanged(toy, tmp_path):
    good, bad = '"so,\ntea?",Tea is great\n', 'what of tea?,"jazz is great"\n'
    (tmp_path / "t.csv").write_text("query,response\n" + bad + good)
    outputs = ["--out", tmp_path / "kept.csv.gz", "--rejected", tmp_path / "dropped.csv"]
    mlcl("dialog", "filter", toy.calibrator, tmp_path / "t.csv", "--keep", 0.5, *outputs)
    assert (
        gzip.decompress((tmp_path / "kept.csv.gz").read_bytes()).decode()
        == "query,response\n" + good
    )
    assert (tmp_path / "dropped.csv").read_text() == "query,response\n" + bad


@pytest.mark.parametrize("column", ["ns", "pt"])
def test_filter_ranks_by_the_chosen_score(toy, tmp_path, column):
    header, *lines = mlcl("dialog", "score", toy.calibrator, toy.table).stdout.splitlines()
    place = header.split("\t").index(column)
    scores = {"\t".join(row[:2]): float(row[place]) for row in (x.split("\t") for x in lines)}
    mlcl("dialog", "filter", toy.calibrator, toy.table, "--by", column, "--out", tmp_path / "k")
    kept = [scores.pop(row) for row in read_lines(tmp_path / "k")[1:]]
    assert len(kept) == 240 and min(kept) >= max(scores.values())


def test_explain_shows_every_token_and_keeps_text_as_text(toy, tmp_path):
    table = write_table(tmp_path / "t", [("<script>tea", "tea is great"), ("hm", "")])
    mlcl("dialog", "explain", toy.model, toy.calibrator, table, "--out", tmp_path / "f.html")
    page = (tmp_path / "f.html").read_text()
    assert "&lt;script&gt;tea" in page
    assert page.count('class="token"') == 3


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


def test_a_checkpoint_that_holds_code_is_refused(tmp_path):
    torch.save({"cfg": shutil.rmtree}, tmp_path / "m.pt")
    assert "plain values" in mlcl_error("dialog", "respond", tmp_path / "m.pt", input="hi\n")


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


def test_reranking_keeps_lists_of_unequal_length_apart():
    from types import SimpleNamespace

    from mlcl_plugins.generators.reranking import Reranker

    class Reversing(Reranker):
        def rescore(self, queries, owners, responses, scores):
            return {"score": -scores, "query": queries[owners, 0]}

    beams = [
        [{"tokens": torch.tensor([word, 2]), "score": torch.tensor(-word / 10)} for word in words]
        for words in ([4, 5, 6], [7], [8, 9])
    ]
    generator = Reversing(SimpleNamespace(eos=2, generate=lambda *_: beams))
    found = generator.generate([], {"net_input": {"src_tokens": torch.tensor([[10], [20], [30]])}})
    assert [[(int(h["query"]), int(h["tokens"][0])) for h in beam] for beam in found] == [
        [(10, 6), (10, 5), (10, 4)],
        [(20, 7)],
        [(30, 9), (30, 8)],
    ]
