"""The embedded translator, and the commands that lead to other translators."""

import math

import numpy as np
import pytest
import torch
from commands import mlcl

from mlcl_plugins.api import Retriever, read_forests
from mlcl_plugins.clir.translators.bigrams import learn_bigrams, log_probability
from mlcl_plugins.clir.translators.lexicon import Texts, learn_lexicon


def test_the_lexicon_is_model_1():
    rng = np.random.default_rng(0)
    source, target = ([rng.integers(6, size=rng.integers(1, 6)) for _ in range(30)] for _ in "st")
    null = np.bincount(np.concatenate(target)) / len(np.concatenate(target))
    table = np.tile(null, (6, 1))
    for _ in range(5):
        counts, alone = np.zeros((6, 6)), np.zeros(6)
        for given, generated in zip(source, target, strict=True):
            for word in generated:
                shares = 0.8 * table[given, word] / len(given)
                total = shares.sum() + 0.2 * null[word]
                np.add.at(counts[:, word], given, shares / total)
                alone[word] += 0.2 * null[word] / total
        table, null = counts / counts.sum(axis=1, keepdims=True), alone / alone.sum()
    names = list("012345")
    lexicon = learn_lexicon(
        Texts.of(source), Texts.of(target), names, names, width=6, unaligned=0.2, diagonal=0
    )
    found = {(f, e): math.exp(p) for f, rows in lexicon.entries.items() for e, p, _, _ in rows}
    assert found == pytest.approx({(f, e): table[int(f), int(e)] for f, e in found}, rel=1e-3)
    assert len(found) == (table >= 0.002).sum()


def test_the_language_model_sums_to_one():
    model = learn_bigrams(Texts.of([[2, 3, 2], [3], [2, 2, 4]]), 5)
    for before in range(5):
        assert sum(math.exp(log_probability(model, before, w)) for w in range(5)) == pytest.approx(
            1
        )
    assert log_probability(model, 3, 2) > log_probability(model, 3, 4)


def test_the_translator_splits_compounds_and_copies_names(shop):
    words = Retriever(shop.data).weighted_words("Messingschalter pliers")
    assert {"brass", "pliers"} <= set(words)


def test_nbest_lists_are_the_lattices_best_paths(shop, tmp_path):
    out = tmp_path / "lists"
    options = ["--out", out, "--query-lang", "de", "--nbest", 5]
    mlcl("clir", "lattices", shop.root / "queries", *shop.parallel, *options)
    lattices, lists = (
        read_forests(folder / "dev.candidates", weights=[folder / "weights"])
        for folder in (shop.candidates, out)
    )
    for lattice, listed in zip(lattices, lists, strict=True):
        assert dict(listed.best(9)) == pytest.approx(dict(lattice.best(5)), abs=1e-4)


def test_subwords_for_a_fairseq_translator_keep_every_line(shop, tmp_path):
    options = ["--query-lang", "de", "--doc-lang", "en", "--merges", 20, "--out", tmp_path]
    mlcl("clir", "subwords", shop.root / "queries", *shop.parallel, *options)
    text = {path.name: path.read_text().splitlines() for path in (tmp_path / "subwords").iterdir()}
    pairs = [
        p
        for s in ("train", "valid")
        for p in zip(text[f"{s}.source"], text[f"{s}.target"], strict=True)
    ]
    assert len(pairs) == len(shop.parallel[1].read_text().splitlines())
    assert ("wie klein !", "how small !") in [tuple(s.replace("@@ ", "") for s in p) for p in pairs]
    assert len(text["dev-queries.source"]) == len((tmp_path / "dev.ids").read_text().splitlines())


def test_a_pretrained_translator(shop, tmp_path, write):
    """A random model of the real class, so that nothing is downloaded."""
    transformers = pytest.importorskip("transformers", reason="needs the extra `pretrained`")
    from tokenizers import Tokenizer, models, pre_tokenizers

    vocabulary = {word: n for n, word in enumerate(["<pad>", "</s>", "<unk>", *"abcdefgh"])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", eos_token="</s>", unk_token="<unk>",
        model_input_names=["input_ids", "attention_mask"],
    ).save_pretrained(tmp_path / "model")  # fmt: skip
    torch.manual_seed(0)
    sizes = {"d_model": 8, "d_ff": 8, "d_kv": 4, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=len(vocabulary), decoder_start_token_id=0, **sizes)
    transformers.T5ForConditionalGeneration(config).save_pretrained(tmp_path / "model")

    def translate(*sentences):
        write("q/dev.ids", *range(len(sentences)))
        write("q/dev.source", *sentences)
        options = ["--model", tmp_path / "model", "--nbest", 3, "--out", tmp_path / "out"]
        mlcl("clir", "translate", tmp_path / "q", *options)
        return [(f.edges, f.best()) for f in read_forests(tmp_path / "out" / "dev.candidates")]

    found = translate("a", "b c d")
    assert [edges for edges, _ in found] == [3, 3] and found[0] != found[1]
    assert translate("b c d", "a") == found[::-1]
