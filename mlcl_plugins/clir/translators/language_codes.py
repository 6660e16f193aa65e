"""Tell a multilingual translator, such as NLLB, M2M-100 or mBART, its two languages."""

import re
from typing import TYPE_CHECKING

import langcodes

from mlcl_plugins.files.errors import InputError, note, warn

if TYPE_CHECKING:
    from transformers import GenerationConfig, PreTrainedTokenizerBase

_CODE_TOKEN = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}|[a-z]{2}_[A-Z]{2}")  # NLLB's, and mBART's
_SAME_LANGUAGE = 5  # langcodes' distance between two regions' forms of a language


def model_codes(tokenizer: "PreTrainedTokenizerBase") -> dict[str, int]:
    """The token of each language code; none for a model of one direction."""
    if not hasattr(tokenizer, "src_lang"):
        return {}
    added = tokenizer.get_added_vocab()
    spelled = {token: added[token] for token in added if _CODE_TOKEN.fullmatch(token)}
    return spelled or dict(getattr(tokenizer, "lang_code_to_id", {}))


def set_languages(
    tokenizer: "PreTrainedTokenizerBase",
    generation: "GenerationConfig",
    *,
    query_lang: str | None,
    doc_lang: str | None,
) -> None:
    """Without `doc_lang` the target is English, unless the model was saved with one."""
    codes = model_codes(tokenizer)
    if not codes:
        if query_lang or doc_lang:
            warn("this model takes no language codes, so only it and --prefix set the languages.")
        return
    # The first mBART opens its output with the code; the others put the code second.
    is_first_mbart = type(tokenizer).__name__.startswith("MBartTokenizer")
    slot = "decoder_start_token_id" if is_first_mbart else "forced_bos_token_id"
    saved_target = next((code for code in codes if codes[code] == getattr(generation, slot)), None)
    if query_lang:
        tokenizer.src_lang = closest_code(query_lang, list(codes), "--query-lang")
    elif not saved_target:
        raise InputError("this model translates many languages. Name yours with --query-lang.")
    target = saved_target
    if doc_lang or not target:
        target = closest_code(doc_lang or "en", list(codes), "--doc-lang")
    setattr(generation, slot, codes[target])
    note(f"The model translates from {tokenizer.src_lang} to {target}.")


def closest_code(language: str, codes: list[str], option: str) -> str:
    """The model's own code, such as deu_Latn or de_DE for de, and zho_Hant for zh-TW."""
    if language in codes:
        return language
    is_language = langcodes.tag_is_valid(language) and language != "und"
    if is_language and (code := langcodes.closest_supported_match(language, codes, _SAME_LANGUAGE)):
        return code
    alike = [code for code in codes if code[0] == language[0].lower()] or codes
    raise InputError(
        f"{option} {language} is no language of this model. "
        f"Give one of its codes, such as {', '.join(sorted(alike)[:20])}."
    )
