"""A folder that fairseq-preprocess made, with or without the side files of `dialog prepare`."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from fairseq.data import Dictionary, data_utils
from fairseq.data.indexed_dataset import MMapIndexedDataset

from mlcl_plugins.dialog.data.exact import EXACT_SUFFIX, exact_pairs
from mlcl_plugins.dialog.data.history import History
from mlcl_plugins.dialog.data.keywords import keywords_of, text_rank
from mlcl_plugins.dialog.data.pairs import DATA_KIND, DATA_VERSION, parse_stored_quality
from mlcl_plugins.dialog.data.tokens import EOS, UNK, Pairs, Ragged, id_map
from mlcl_plugins.dialog.data.turns import ChatPair, alternating
from mlcl_plugins.files.errors import InputError, warn
from mlcl_plugins.files.reading import PathLike, numbered_lines, require_equal_counts
from mlcl_plugins.files.writing import MANIFEST, read_manifest
from mlcl_plugins.text.tokenizer import Tokenizer, join_subwords

QUERY, RESPONSE = 0, 1  # the sides of a pair


def dictionary_of(symbols: Sequence[str]) -> Dictionary:
    dictionary = Dictionary()
    for symbol in symbols[UNK + 1 :]:
        dictionary.add_symbol(symbol, overwrite=True)
    return dictionary


class DialogFolder:
    def __init__(
        self, path: PathLike, source: str | None = None, target: str | None = None
    ) -> None:
        self.path = Path(path)
        self.languages = self._find_languages(source, target)
        self._pairs: dict[str, Pairs] = {}
        self._quality: dict[str, np.ndarray] = {}
        self.query_symbols, self.response_symbols = map(self._symbols, self.languages)
        self.tokenizer, self.history = Tokenizer(), History()
        self.pretrained: str | None = None  # the model that it was prepared for
        self.max_context_tokens: int | None = None
        if (self.path / MANIFEST).exists():
            made_by = "mlcl dialog prepare"
            manifest = read_manifest(path, kind=DATA_KIND, version=DATA_VERSION, made_by=made_by)
            self.tokenizer = Tokenizer.from_settings(manifest["tokenizer"])
            self.history = History(**manifest.get("history", {}))
            self.pretrained = manifest.get("pretrained")
            self.max_context_tokens = manifest.get("max_context_tokens")
        elif self.languages == ("query", "response"):
            warn(
                f"{path} has no {MANIFEST}, so models will expect tokenised text. If the text came "
                "from `mlcl dialog prepare`, give its folder as --destdir, to keep the ratings too."
            )

    def has(self, split: str) -> bool:
        return self._prefix(split, QUERY) is not None

    def pairs(self, split: str) -> Pairs:
        if split not in self._pairs:
            queries, responses = self.sentences(split, QUERY), self.sentences(split, RESPONSE)
            query_file, response_file = self._prefix(split, QUERY), self._prefix(split, RESPONSE)
            require_equal_counts(
                {str(query_file): len(queries), str(response_file): len(responses)}
            )
            self._pairs[split] = Pairs(queries, responses)
        return self._pairs[split]

    @property
    def joint_symbols(self) -> list[str]:
        return list(dict.fromkeys(self.query_symbols + self.response_symbols))

    def joint_pairs(self, split: str) -> Pairs:
        """In `joint_symbols`, so that a word on both sides is seen to match."""
        pairs = self.pairs(split)
        if self.query_symbols == self.response_symbols:
            return pairs
        joint = id_map(self.response_symbols, self.joint_symbols).astype(np.int32)
        return Pairs(pairs.queries, Ragged(joint[pairs.responses.flat], pairs.responses.sizes))

    def has_responses(self, split: str) -> bool:
        return self._prefix(split, RESPONSE) is not None

    def sentences(self, split: str, side: int) -> Ragged:
        prefix = self._prefix(split, side)
        if prefix is None or not Path(f"{prefix}.bin").stat().st_size:
            raise InputError(
                f"{self.path} has no binarised {self.languages[side]} text for the split "
                f"'{split}'. Give fairseq-preprocess that split (--trainpref, --validpref, "
                "--testpref)."
            )
        dataset = data_utils.load_indexed_dataset(str(prefix))
        if not isinstance(dataset, MMapIndexedDataset):
            return Ragged.of(dataset[index].tolist() for index in range(len(dataset)))
        flat = np.memmap(f"{prefix}.bin", dataset._index.dtype, "r").view(np.ndarray)
        if len(flat) != dataset.sizes.sum():
            raise InputError(f"{prefix}.bin is cut short. Run fairseq-preprocess again.")
        return Ragged(flat, np.array(dataset.sizes))

    def quality(self, split: str) -> np.ndarray:
        """Each pair's quality in [0, 1], or NaN where it is unrated."""
        if split not in self._quality:
            self._quality[split] = self._read_quality(split)
        return self._quality[split]

    def _read_quality(self, split: str) -> np.ndarray:
        path = self.path / f"{split}.quality"
        if not path.exists():
            return np.full(len(self.pairs(split)), np.nan)
        lines = self._side_file(path, split)
        return np.fromiter((parse_stored_quality(text, f"{path}:{n}") for n, text in lines), float)

    def rejected(self, split: str, symbols: Sequence[str]) -> Ragged | None:
        """Each pair's rejected response in these symbols' ids. A pair without one has no tokens."""
        path = self.path / f"{split}.rejected"
        if not path.exists():
            return None
        ids = {symbol: index for index, symbol in enumerate(symbols)}
        rows = (text.split() for _, text in self._side_file(path, split))
        return Ragged.of([*(ids.get(t, UNK) for t in row), EOS] if row else [] for row in rows)

    def keywords(self, split: str) -> Iterator[list[str]]:
        path = self.path / f"{split}.keywords"
        if path.exists():
            return (text.split() for _, text in self._side_file(path, split))
        return (keywords_of(words, self._ranks) for words in self._response_words(split))

    def commonest_keywords(self, count: int) -> list[str]:
        counts = Counter(word for words in self.keywords("train") for word in words)
        return [word for word, _ in counts.most_common(count)]

    def chat_pairs(self, split: str) -> list[ChatPair]:
        """The pairs as text, with any earlier turns, for every kind of folder."""
        if not (self.path / f"{split}.{EXACT_SUFFIX}").exists():
            sides = zip(self.raw_text(split, QUERY), self.raw_text(split, RESPONSE), strict=True)
            return [ChatPair(alternating([query]), response) for query, response in sides]
        self._side_file(self.path / f"{split}.{EXACT_SUFFIX}", split)  # checks its length
        self._require_prepared_text(split)
        return list(exact_pairs(self.path, split))

    def raw_text(self, split: str, side: int) -> list[str]:
        """Queries (side 0) or responses (side 1) as the user wrote them, or else decoded."""
        path = self.path / f"{split}.raw.{('query', 'response')[side]}"
        if path.exists():
            return [text for _, text in self._side_file(path, split)]
        symbols = (self.query_symbols, self.response_symbols)[side]
        rows = self.sentences(split, side)
        return [self.tokenizer.decode(" ".join(symbols[i] for i in row[:-1])) for row in rows]

    @functools.cached_property
    def _ranks(self) -> dict[str, float]:
        return text_rank(lambda: self._response_words("train"), self.tokenizer.is_word)

    def _response_words(self, split: str) -> Iterator[list[str]]:
        for row in self.pairs(split).responses:
            yield join_subwords(" ".join(self.response_symbols[i] for i in row[:-1])).split()

    def _side_file(self, path: Path, split: str) -> Iterator[tuple[int, str]]:
        count = sum(1 for _ in numbered_lines(path))
        require_equal_counts(
            {str(self._prefix(split, RESPONSE)): len(self.pairs(split)), str(path): count}
        )
        return numbered_lines(path)

    def _require_prepared_text(self, split: str) -> None:
        """Other text may have been binarised over the split, and the exact text is not its own."""
        path = self.path / f"{split}.{self.languages[QUERY]}"
        if not path.exists():
            return
        ids = {symbol: index for index, symbol in enumerate(self.query_symbols)}
        lines = self._side_file(path, split)
        for (number, text), row in zip(lines, self.pairs(split).queries, strict=True):
            if [ids.get(word, UNK) for word in text.split()] != row[:-1].tolist():
                raise InputError(
                    f"{path}:{number} is not the text that was binarised for '{split}'. Run "
                    "fairseq-preprocess on it again. To answer other queries, use `mlcl dialog "
                    "respond`."
                )

    def _prefix(self, split: str, side: int) -> Path | None:
        for first, second in (self.languages, self.languages[::-1]):
            prefix = self.path / f"{split}.{first}-{second}.{self.languages[side]}"
            if Path(f"{prefix}.idx").exists() and Path(f"{prefix}.bin").exists():
                return prefix
        return None

    def _find_languages(self, source: str | None, target: str | None) -> tuple[str, str]:
        if source and target:
            return source, target
        names = [path.stem.removeprefix("dict.") for path in self.path.glob("dict.*.txt")]
        found = [
            (first, second)
            for first, second in itertools.product(names, repeat=2)
            if any(self.path.glob(f"*.{first}-{second}.*.idx"))
        ]
        if source or target:
            both_ways = {*found, *((second, first) for first, second in found)}
            found = [pair for pair in both_ways if source == pair[0] or target == pair[1]]
        if not found:
            raise InputError(
                f"{self.path} holds no binarised pairs. Run `fairseq-preprocess -s query "
                "-t response --joined-dictionary --trainpref DATA/train --validpref DATA/valid "
                "--testpref DATA/test --destdir DATA` first."
            )
        if len(found) > 1:
            raise InputError(f"{self.path} holds several language pairs. Give each its own folder.")
        return found[0]

    def _symbols(self, language: str) -> list[str]:
        path = self.path / f"dict.{language}.txt"
        try:
            return Dictionary.load(str(path)).symbols
        except (OSError, ValueError, RuntimeError):
            raise InputError(f"{path} is missing or damaged. Run fairseq-preprocess.") from None
