"""Features are computed once: a store keeps them, by the text that they are of."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mlcl_plugins.dialog.calibrator.pretrained import ENCODERS
from mlcl_plugins.dialog.calibrator.pretrained.features import FeatureReader, Features
from mlcl_plugins.dialog.calibrator.pretrained.language_model import RESPONSE_TOKENS
from mlcl_plugins.dialog.data.blocks import batched
from mlcl_plugins.dialog.data.exchanges import Exchange
from mlcl_plugins.files.store import Store, content_key, model_identity

_VERSION, _WHOLE = 1, 2  # of the features, and of those of several windows; part of each key
_BLOCK = 1024
_GROUPS = (b"few", b"main", b"side")  # each group of `Features` is stored under its own key


def stored_features(
    read: FeatureReader, exchanges: Sequence[Exchange], path: Path | None
) -> Features:
    """Compute those that the store at `path` lacks. A kill loses little."""
    encoders: list[object] = list(map(model_identity, read.encoders))
    if read.encoders != ENCODERS:  # whose revisions never change
        encoders += filter(None, read.revisions)

    def key_of(exchange: Exchange) -> bytes:
        may_be_long = len(exchange.response.encode(errors="replace")) >= RESPONSE_TOKENS
        return content_key(_WHOLE if may_be_long and read.whole else _VERSION, encoders, exchange)

    keys = {exchange: key_of(exchange) for exchange in exchanges}
    with closing(Store(path)) as store:
        _migrate(store)
        _compute(store, read, {e: key for e, key in keys.items() if key + _GROUPS[0] not in store})
        groups = [[store[keys[exchange] + name] for exchange in exchanges] for name in _GROUPS]
    return Features(*(np.stack([np.frombuffer(row, "<f2") for row in rows]) for rows in groups))


def _compute(store: Store, read: FeatureReader, missing: dict[Exchange, bytes]) -> None:
    """Responses to one context stay together, since the context is then read once."""
    places = {context: n for n, context in enumerate(dict.fromkeys(e.context for e in missing))}
    ordered = sorted(missing, key=lambda exchange: places[exchange.context])
    shown = tqdm(ordered, "features", unit=" pairs", disable=None, leave=False)
    for block in batched(shown, _BLOCK):
        groups = (map(bytes, group.astype("<f2")) for group in read(block))
        _add(store, zip(map(missing.get, block), *groups, strict=True))


def _add(store: Store, rows: Iterable[tuple]) -> None:
    """Each row is a key, and then its groups."""
    store.add({key + name: row[n] for key, *row in rows for n, name in enumerate(_GROUPS)})


def _migrate(store: Store) -> None:
    """mlcl 0.3.0 kept the same keys and values in a table of their own."""
    if store.is_empty() and store.query("SELECT 1 FROM sqlite_master WHERE name = 'features'"):
        _add(store, store.query("SELECT key, few, main, side FROM features"))
