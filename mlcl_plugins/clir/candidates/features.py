"""The names of word-pair features, which translators and tuning share."""

PAIR = "pair:"


def pair_name(source_term: str, target_term: str) -> str:
    return f"{PAIR}{source_term}~{target_term}"
