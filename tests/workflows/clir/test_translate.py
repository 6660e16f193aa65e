"""The commands that translate a folder of queries, or lead to a translator."""

import json

import pytest
import torch
from commands import mlcl, mlcl_error

from mlcl_plugins.api import read_forests
from mlcl_plugins.clir.translators import huggingface
from mlcl_plugins.clir.translators.mixture import stored
from mlcl_plugins.files.writing import kind_of
from mlcl_plugins.workflows.clir.translation.subwords import write_subwords


def test_parallel_text_may_end_in_blank_lines(shop, write, tmp_path):
    command = ["clir", "lattices", shop.root / "queries", "--out", tmp_path / "o", "--parallel"]
    source = write("s", "hund", "katze")
    mlcl(*command, source, write("t", "dog", "cat", ""))
    assert "unequal" in mlcl_error(*command, source, write("t", "dog", "cat", "mouse"))


def test_parallel_text_alone_is_mixed_unless_the_conventional_translator_is_asked_for(
    shop, tmp_path
):
    command = ["clir", "lattices", shop.root / "queries", "--out", tmp_path, *shop.parallel]
    mlcl(*command, "--query-lang", "de")
    assert (
        kind_of(tmp_path / "translator") == stored.KIND != kind_of(shop.candidates / "translator")
    )
    assert "--no-mix takes" in mlcl_error(*command, "--no-mix", "--encoder", "any")


def test_nbest_lists_are_the_lattices_best_paths(shop, tmp_path):
    out = tmp_path / "lists"
    options = ["--out", out, "--query-lang", "de", "--nbest", 5, "--no-mix"]
    mlcl("clir", "lattices", shop.root / "queries", *shop.parallel, *options)
    lattices, lists = (
        read_forests(folder / "dev.candidates", weights=[folder / "weights"])
        for folder in (shop.candidates, out)
    )
    for lattice, listed in zip(lattices, lists, strict=True):
        assert dict(listed.best(9)) == pytest.approx(dict(lattice.best(5)), abs=1e-4)


def test_subwords_for_a_fairseq_translator_keep_every_line(shop, tmp_path):
    options = {"query_lang": "de", "doc_lang": "en", "merges": 20}
    write_subwords(shop.root / "queries", tmp_path, parallel=shop.parallel[1:], **options)
    text = {path.name: path.read_text().splitlines() for path in (tmp_path / "subwords").iterdir()}
    pairs = [
        p
        for s in ("train", "valid")
        for p in zip(text[f"{s}.source"], text[f"{s}.target"], strict=True)
    ]
    assert len(pairs) == len(shop.parallel[1].read_text().splitlines())
    assert ("wie klein !", "how small !") in [tuple(s.replace("@@ ", "") for s in p) for p in pairs]
    assert len(text["dev-queries.source"]) == len((tmp_path / "dev.ids").read_text().splitlines())


@pytest.fixture
def translate(tmp_path, write):
    """Translate with a random model of the real class, so that nothing is downloaded."""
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

    def translate(*sentences, nbest=3):
        write("q/dev.ids", *range(len(sentences)))
        write("q/dev.source", *sentences)
        options = ["--model", tmp_path / "model", "--nbest", nbest, "--out", tmp_path / "out"]
        said = mlcl("clir", "translate", tmp_path / "q", *options).stderr
        return [(f.edges, f.best()) for f in read_forests(tmp_path / "out/dev.candidates")], said

    return translate


def test_translations_keep_their_sentences_order(translate):
    found, _ = translate("a", "b c d")
    assert [edges for edges, _ in found] == [3, 3] and found[0] != found[1]
    assert translate("b c d", "a")[0] == found[::-1]


def test_a_long_sentence_is_translated_in_pieces(translate, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface, "_MAX_INPUT_TOKENS", 4)
    _, said = translate("a b c", "d e f", "a b c d e f", nbest=1)
    first, second, both = map(json.loads, (tmp_path / "out/dev.candidates").open())
    assert both["text"] == f"{first['text']} {second['text']}" and "Translating 2 " in said
    assert both["score"] == pytest.approx((first["score"] + second["score"]) / 2)
    assert "ran on, and was cut" in said  # a random model never ends its sentence


def test_translating_goes_on_where_it_stopped(translate, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface, "_HYPOTHESES_PER_BATCH", 1)
    whole, _ = translate("a", "b c", "d e f")
    batch = huggingface.PretrainedTranslator._translate_batch

    def stop_at_the_last(self, sentences):
        if sentences == ["a"]:
            raise MemoryError
        return batch(self, sentences)

    def stop(nbest):
        with monkeypatch.context() as patch, pytest.raises(MemoryError):
            patch.setattr(huggingface.PretrainedTranslator, "_translate_batch", stop_at_the_last)
            translate("a", "b c", "d e f", nbest=nbest)

    stop(nbest=3)
    resumed, said = translate("a", "b c", "d e f")
    assert resumed == whole and "Translating 1 sentences" in said
    assert not (tmp_path / ".out.resume").exists()
    stop(nbest=2)
    assert "Translating 3 sentences" in translate("a", "b c", "d e f")[1]


def test_t5_translates_into_german(pretrained, tmp_path, write):
    write("q/dev.ids", "short", "long")
    write("q/dev.source", "Thank you.", "The house is wonderful.")
    model = ["--model", pretrained("google-t5/t5-small"), "--nbest", 3]
    prefix = ["--prefix", "translate English to German: "]
    mlcl("clir", "translate", tmp_path / "q", *model, *prefix, "--out", tmp_path / "out")
    thanks, house = (forest.best(3) for forest in read_forests(tmp_path / "out/dev.candidates"))
    assert "dank" in thanks[0][0].lower()
    assert house[0][0] == "Das Haus ist wunderbar."

    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(model[1])
    searched = transformers.AutoModelForSeq2SeqLM.from_pretrained(model[1]).generate(
        **tokenizer(prefix[1] + "The house is wonderful.", return_tensors="pt"),
        num_beams=3,
        num_return_sequences=3,
        max_new_tokens=20,
        output_scores=True,
        return_dict_in_generate=True,
    )
    assert [score for _, score in house] == pytest.approx(
        searched.sequences_scores.tolist(), abs=1e-4
    )
