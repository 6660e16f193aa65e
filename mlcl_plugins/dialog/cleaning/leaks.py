"""Records that hold an item of a test set."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from mlcl_plugins.dialog.cleaning.words import Words, words_of
from mlcl_plugins.dialog.data.logs import Record
from mlcl_plugins.dialog.data.turns import USER, ChatPair

_LEAST_SHARED = 0.8  # of an item's trigrams
_FEWEST_WORDS = 6  # of a question that leaks without its answer; anybody may ask a shorter one


class HeldOut:
    """An item is what a record's user asks, or one query with its answer.

    It has leaked if a record holds most of its trigrams, and most of its rarest ones too: items
    that share a long instruction differ only in those.
    """

    def __init__(self, records: Iterable[Record]) -> None:
        questions: dict[frozenset[int], int] = {}
        exchanges: dict[frozenset[int], int] = {}
        for number, record in enumerate(records, 1):
            place, pairs = record.place(number), [answer.pair for answer in record.answers]
            if len(asked := _asked(pairs)) >= _FEWEST_WORDS:
                questions.setdefault(_trigrams(asked), place)
            for words in _exchanges(pairs):
                if len(pairs) == 1 or len(words) >= 5 * _FEWEST_WORDS:  # not "Thanks", "Goodbye"
                    exchanges.setdefault(_trigrams(words), place)
        self._items: list[tuple[int, frozenset[int], int]] = []  # place, trigrams, how many rarest
        self._by_trigram: dict[int, list[int]] = defaultdict(list)
        for items in (questions, exchanges):
            counts = Counter(trigram for trigrams in items for trigram in trigrams)
            for trigrams, place in items.items():
                least = min(counts[trigram] for trigram in trigrams)
                rarest = [trigram for trigram in trigrams if counts[trigram] == least]
                for trigram in rarest:
                    self._by_trigram[trigram].append(len(self._items))
                self._items.append((place, trigrams, len(rarest)))

    def leaked_in(self, pairs: Sequence[ChatPair]) -> int | None:
        """The place of a test record that these pairs give away."""
        held = _trigrams(_asked(pairs)).union(*map(_trigrams, _exchanges(pairs)))
        met = Counter(item for trigram in held for item in self._by_trigram.get(trigram, ()))
        for item in sorted(met):
            place, trigrams, rarest = self._items[item]
            if min(met[item] / rarest, len(trigrams & held) / len(trigrams)) >= _LEAST_SHARED:
                return place
        return None


def _asked(pairs: Sequence[ChatPair]) -> Words:
    turns = dict.fromkeys(t.content for pair in pairs for t in pair.context if t.role == USER)
    return tuple(word for text in turns for word in words_of(text))


def _exchanges(pairs: Sequence[ChatPair]) -> Iterator[Words]:
    return (words_of(pair.query) + words_of(pair.response) for pair in pairs)


def _trigrams(words: Words) -> frozenset[int]:
    """As hashes. A shorter text is one."""
    return frozenset(hash(words[start : start + 3]) for start in range(max(len(words) - 2, 1)))
