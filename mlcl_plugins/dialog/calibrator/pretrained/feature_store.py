"""Features are computed once: a file keeps them, by the text that they are of."""

import hashlib
import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import platformdirs
from tqdm import tqdm

from mlcl_plugins.dialog.calibrator.pretrained.features import FeatureReader, Features
from mlcl_plugins.dialog.data.batches import batched
from mlcl_plugins.dialog.data.exchanges import Exchange
from mlcl_plugins.files.errors import InputError

_VERSION = 1  # of the features; part of each key
_BLOCK = 1024


def stored_features(
    read: FeatureReader, exchanges: Sequence[Exchange], path: Path | None
) -> Features:
    """Compute those that `path` lacks, by default in the user's cache. A kill loses little."""
    path = path or platformdirs.user_cache_path("mlcl") / "features.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    encoders = [_identity(name) for name in read.encoders]
    keys = {exchange: _key(encoders, exchange) for exchange in exchanges}
    try:
        with closing(sqlite3.connect(path, timeout=60)) as store:
            store.execute("CREATE TABLE IF NOT EXISTS features (key PRIMARY KEY, few, main, side)")
            known = {key for (key,) in store.execute("SELECT key FROM features")}
            _add(store, read, {e: key for e, key in keys.items() if key not in known})
            find = "SELECT few, main, side FROM features WHERE key = ?"
            rows = [store.execute(find, [keys[exchange]]).fetchone() for exchange in exchanges]
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path} cannot hold features ({error}). Give another path.") from None
    groups = (np.frombuffer(b"".join(group), "<f2") for group in zip(*rows, strict=True))
    return Features(*(group.reshape(len(rows), len(group) // len(rows)) for group in groups))


def _add(store: sqlite3.Connection, read: FeatureReader, missing: dict[Exchange, bytes]) -> None:
    """Responses to one context stay together, since the context is then read once."""
    places = {context: n for n, context in enumerate(dict.fromkeys(e.context for e in missing))}
    ordered = sorted(missing, key=lambda exchange: places[exchange.context])
    with tqdm(desc="features", total=len(ordered), unit=" pairs", disable=None, leave=False) as bar:
        for block in batched(ordered, _BLOCK):
            groups = (map(bytes, group.astype("<f2")) for group in read(block))
            rows = zip(map(missing.get, block), *groups, strict=True)
            with store:
                store.executemany("INSERT OR IGNORE INTO features VALUES (?, ?, ?, ?)", rows)
            bar.update(len(block))


def _identity(encoder: str) -> tuple[str, int]:
    """A folder's model may have been replaced since."""
    files = Path(encoder).iterdir() if Path(encoder).is_dir() else ()
    return encoder, max((file.stat().st_mtime_ns for file in files), default=0)


def _key(encoders: list[tuple[str, int]], exchange: Exchange) -> bytes:
    content = json.dumps([_VERSION, encoders, exchange]).encode()
    return hashlib.blake2b(content, digest_size=16).digest()
