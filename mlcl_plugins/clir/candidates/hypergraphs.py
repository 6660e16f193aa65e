"""Moses hypergraphs and cdec JSON forests. A file holds one sentence."""

import re
from collections import defaultdict
from typing import Any

from mlcl_plugins.clir.candidates.lists import ReaderContext, Sentences, parse_count, parse_features
from mlcl_plugins.clir.forest.packed import UNALIGNED, Forest, ForestBuilder, Names
from mlcl_plugins.clir.forest.programme import longest_derivation
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike, numbered_lines, parse_json, without_surrogates

MAX_JSON_CHARACTERS = 64 * 2**20
MAX_DERIVATION_SIZE = 100_000

_MOSES_CHILD = re.compile(r"\[([0-9]{1,9})\]")
_CDEC_CHILD = re.compile(r"\[(?:[^\],]+,)?([0-9]{1,9})\]")
_CDEC_SLOT = re.compile(r"\[[^\]]+\]")
_LINK = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")


def read_moses_hypergraph(path: PathLike, reading: ReaderContext) -> Sentences:
    lines = (
        (f"{path}:{number}", line)
        for number, line in numbered_lines(path)
        if line.strip() and not (line.startswith("#") and (number == 1 or "|||" not in line))
        if not line.startswith("# target")
    )

    def take() -> tuple[str, str]:
        for entry in lines:
            return entry
        raise InputError(f"{path}: the hypergraph is cut short. Write it again.")

    header_place, header = take()
    sizes = [parse_count(size, header_place, "size") for size in header.split()]
    if len(sizes) != 2:
        raise InputError(f"{header_place}: give the numbers of nodes and of edges on this line.")
    builder = ForestBuilder(str(path))
    for node in range(sizes[0]):
        place, line = take()
        for _ in range(parse_count(line, place, "edge count")):
            place, line = take()
            fields = line.split("|||")
            if len(fields) != 3:
                raise InputError(f"{place}: write an edge as WORDS ||| FEATURES ||| COVERED.")
            symbols = [
                _child(int(match[1]), node, place)
                if (match := _MOSES_CHILD.fullmatch(token))
                else reading.names.words[token]
                for token in fields[0].split()
            ]
            builder.add_edge(symbols, parse_features(fields[1], place, reading.names))
        builder.close_node()
    forest = _finish(builder, path)
    if forest.num_edges != sizes[1] or next(lines, None):
        raise InputError(
            f"{header_place}: the file does not hold {sizes[0]} nodes and {sizes[1]} edges, as "
            "this line says. Give one whole hypergraph in each file."
        )
    yield 0, forest


def read_cdec_forest(path: PathLike, reading: ReaderContext) -> Sentences:
    lines, size = [], 0
    for number, line in numbered_lines(path, max_characters=MAX_JSON_CHARACTERS):
        lines.append(line)
        if (size := size + len(line) + 1) > MAX_JSON_CHARACTERS:
            raise InputError(
                f"{path}:{number}: the forest is longer than {MAX_JSON_CHARACTERS:,} characters. "
                "Prune it in the decoder."
            )
    # The keys `edges` and `node` repeat, so objects are read as tuples of pairs.
    text = "\n".join(lines).rstrip().removesuffix('"')
    pairs = parse_json(text, str(path), object_pairs_hook=tuple)
    builder = ForestBuilder(str(path))
    try:
        _read_nodes(pairs, builder, path, reading.names)
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError):
        raise InputError(
            f"{path}, node {builder.num_nodes}: an edge, a rule or a feature is missing or "
            "malformed. Give a JSON forest as cdec writes it."
        ) from None
    yield 0, _finish(builder, path)


def _read_nodes(
    pairs: tuple[tuple[str, Any], ...], builder: ForestBuilder, path: PathLike, names: Names
) -> None:
    rules: dict[int, str] = {}
    feature_names: dict[int, str] = {}
    edges: dict[int, dict[str, Any]] = {}
    # Names, then edges, then nodes, wherever they stand. Each kind keeps its order.
    for key, value in sorted(pairs, key=lambda pair: {"edges": 1, "node": 2}.get(pair[0], 0)):
        value = value or []
        if key == "rules":
            rules.update(zip(value[::2], value[1::2], strict=True))
        elif key == "features":
            feature_names = dict(enumerate(value))
        elif key == "edges":
            edges.update(enumerate(map(dict, value), len(edges)))
        elif key == "node":
            place = f"{path}, node {builder.num_nodes}"
            for edge in (edges[number] for number in dict(value).get("in_edges") or []):
                tails = [_child(tail, builder.num_nodes, place) for tail in edge.get("tail") or []]
                rule = edge["rule"] if isinstance(edge["rule"], str) else rules[edge["rule"]]
                symbols, sources = _rule_symbols(without_surrogates(rule), tails, names)
                features: dict[int, float] = defaultdict(float)
                listed = edge.get("feats") or []
                for name, amount in zip(listed[::2], listed[1::2], strict=True):
                    name = name if isinstance(name, str) else feature_names[name]
                    features[names.features[without_surrogates(name)]] += amount
                builder.add_edge(symbols, features, sources)
            builder.close_node()


def _rule_symbols(rule: str, tails: list[int], names: Names) -> tuple[list[int], list[int]]:
    """A word translates the source words that the rule links it to, or else all of them."""
    _, source_text, target_text, *rest = rule.split("|||")
    source = [("" if _CDEC_SLOT.fullmatch(token) else token) for token in source_text.split()]
    links = [(int(a), int(b)) for a, b in _LINK.findall(rest[1])] if len(rest) > 1 else []
    symbols, sources, used = [], [], []
    for place, token in enumerate(target_text.split()):
        if match := _CDEC_CHILD.fullmatch(token):
            used.append(int(match[1]))
            symbols.append(tails[used[-1] - 1])
            sources.append(UNALIGNED)
        else:
            linked = [source[a] for a, b in links if b == place and a < len(source)] or source
            symbols.append(names.words[token])
            sources.append(names.words[" ".join(filter(None, linked))] or UNALIGNED)
    if sorted(used) != list(range(1, len(tails) + 1)):
        raise ValueError("the rule does not use each tail once")
    return symbols, sources


def _child(child: int, node: int, place: str) -> int:
    if not 0 <= child < node:
        raise InputError(
            f"{place}: an edge of node {node} has node {child} as its child. "
            "Remove any cycle, and number children before their parents."
        )
    return ~child


def _finish(builder: ForestBuilder, path: PathLike) -> Forest:
    if not builder.num_nodes:
        builder.close_node()
    forest = builder.finish()
    if longest_derivation(forest) > MAX_DERIVATION_SIZE:
        raise InputError(
            f"{path}: one derivation has more than {MAX_DERIVATION_SIZE:,} words and edges. "
            "Give the forest of one sentence."
        )
    return forest
