"""Multilingual translators: tiny random models, with their families' real tokenisers."""

import io
import json

import pytest
import torch
from commands import mlcl, mlcl_error

from mlcl_plugins.clir.translators.language_codes import closest_code
from mlcl_plugins.files.errors import InputError

transformers = pytest.importorskip("transformers", reason="needs the extra `pretrained`")

TOKENS = ["<s>", "<pad>", "</s>", "<unk>", "▁", "a", "b"]


def nllb(folder):
    return transformers.NllbTokenizer(vocab={token: n for n, token in enumerate(TOKENS)})


def m2m_100(folder):
    from sentencepiece import SentencePieceTrainer

    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(["a b"]), model_writer=model, model_type="char", minloglevel=2
    )
    (folder / "pieces").write_bytes(model.getvalue())
    (folder / "vocabulary").write_text(json.dumps({token: n for n, token in enumerate(TOKENS)}))
    return transformers.M2M100Tokenizer(str(folder / "vocabulary"), str(folder / "pieces"))


def mbart(folder):
    return transformers.MBartTokenizer(vocab=[(token, 0.0) for token in TOKENS])


def mbart_50(folder):
    return transformers.MBart50Tokenizer(vocab=[(token, 0.0) for token in TOKENS[1:]])


@pytest.mark.parametrize(
    ("tokenizer", "family", "source", "opening"),
    [
        (nllb, "M2M100", "deu_Latn ▁ a </s>", "</s> fra_Latn"),
        (m2m_100, "M2M100", "__de__ ▁ a </s>", "</s> __fr__"),
        (mbart, "MBart", "▁ a </s> de_DE", "fr_XX"),
        (mbart_50, "MBart", "de_DE ▁ a </s>", "</s> fr_XX"),
    ],
)
def test_the_model_is_told_both_languages(
    tmp_path, write, monkeypatch, tokenizer, family, source, opening
):
    tokenizer = tokenizer(tmp_path)
    tokenizer.save_pretrained(tmp_path / "model")
    sizes = {
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in (("layers", 1), ("attention_heads", 1), ("ffn_dim", 8))
    }
    config = getattr(transformers, f"{family}Config")(
        vocab_size=max(len(tokenizer), 120), d_model=8, decoder_start_token_id=2, **sizes
    )
    kind = getattr(transformers, f"{family}ForConditionalGeneration")
    torch.manual_seed(0)
    kind(config).save_pretrained(tmp_path / "model")
    seen, generate = [], kind.generate

    def watch(model, **options):
        output = generate(model, **options)
        for tokens in (*options["input_ids"], *output):
            seen.append(" ".join(tokenizer.convert_ids_to_tokens(tokens[:4].tolist())))
        return output

    monkeypatch.setattr(kind, "generate", watch)
    write("q/dev.ids", "q")
    write("q/dev.source", "a")
    command = ["clir", "translate", tmp_path / "q", "--model", tmp_path / "model"]
    command += ["--nbest", 2, "--out", tmp_path / "out"]
    assert "--query-lang" in mlcl_error(*command)
    mlcl(*command, "--query-lang", "de", "--doc-lang", "fr")
    assert seen[0] == source
    assert [tokens.startswith(opening) for tokens in seen[1:]] == [True, True]
    assert opening.split()[-1] not in (tmp_path / "out/dev.candidates").read_text()


def test_usual_codes_find_a_models_own():
    from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES as codes

    expected = {"zh": "zho_Hans", "zh-TW": "zho_Hant", "ar": "arb_Arab", "fa": "pes_Arab"}
    expected |= {"no": "nob_Latn", "ger": "deu_Latn", "pt-BR": "por_Latn", "ace_Arab": "ace_Arab"}
    assert {code: closest_code(code, codes, "") for code in expected} == expected
    for unknown in ("da", "german", "und"):
        with pytest.raises(InputError, match="no language of this model"):
            closest_code(unknown, ["de_DE", "sv_SE", "en_XX"], "--query-lang")
