"""The names of word-pair features, which translators and tuning share."""

PAIR = "pair:"
HIDDEN = f"{PAIR}~hidden:"  # and a number, for a private name. It pairs nothing, and weighs 0


def pair_name(source_term: str, target_term: str) -> str:
    return f"{PAIR}{source_term}~{target_term}"


def pair_terms(name: str) -> tuple[str, str]:
    """The reverse of `pair_name`. The target may be empty, and either may be the token ~."""
    pair = name.removeprefix(PAIR)
    cut = pair.index("~", 1) if "~" in pair[1:] else 0
    return pair[:cut], pair[cut + 1 :]
