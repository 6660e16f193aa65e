"""Correct a word that nothing knows, if a slip explains it better than a compound or a name does.

Costs are negative log odds, on the scale of `compounds`. The spellings one slip away are looked
up in the tables that translate, so typos need no table of their own.
"""

import difflib
import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

import regex
from anyascii import anyascii

from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.translators.compounds import PART_COST, best_split
from mlcl_plugins.clir.translators.mixture.spans import SpanFinder
from mlcl_plugins.clir.translators.mixture.stored import Mixture

# Many real words are one letter apart, and few differ only by a swap or an accent.
_ACCENT_COST, _SWAP_COST, _LETTER_COST, _IRREGULAR_COST = 0.5, 2.0, 3.5, 4.0
_DETOUR_COST = 0.5  # of a spelling that is known only by its stem, or only to the documents
_NAME_COST_PER_LETTER = 0.75  # a short word is more often a name than a slip
_ENCODER_DISCOUNT = 1.5  # where an encoder translates it, an unknown word is nothing unusual
_SHORTEST_PART, _LONGEST_WORD, _MAX_ACCENTS, _MAX_ACCENTED = 4, 40, 3, 200
_LEAST_LIKENESS = 0.7  # of a word and its correction, since a stem may have far-off forms
_SAMPLE = 2000  # words of each language
_LATIN = regex.compile(r"\p{Latin}")


class Speller:
    """Safe to share between threads."""

    def __init__(self, mixture: Mixture, index: Index, spans: SpanFinder) -> None:
        self._mixture, self._index, self._spans = mixture, index, spans

    def correction(self, word: str) -> str | None:
        if not 0 < len(word) <= _LONGEST_WORD or self._spans.knows(word):
            return None
        as_name = PART_COST + _NAME_COST_PER_LETTER * len(word)
        as_name -= _ENCODER_DISCOUNT * bool(self._mixture.neighbours)
        bar, best = min(as_name, best_split(word, self._spans.part_weight)[0]), None
        function_words = self._mixture.headwords.function_words
        slips = (
            (_ACCENT_COST, self._accents),
            (_SWAP_COST, _swaps),
            (_LETTER_COST, self._letters),
            (_IRREGULAR_COST, _irregular_stems),
        )
        for (slip_cost, slip), (head, part, tail) in itertools.product(slips, self._frames(word)):
            least = slip_cost + PART_COST + self._part_cost(head) + self._part_cost(tail)
            if least >= bar or self._spans.is_in_documents(part):
                continue
            is_far = slip_cost >= _LETTER_COST  # as klein is from kein, which would be dropped
            spellings = [each for each in slip(part) if each != part]
            for cost, meant in self._known(spellings, is_whole=part == word):
                if least + cost < bar and not (is_far and meant in function_words):
                    meant = self._as_listed(meant) if is_far else meant
                    if _likeness(part, meant) >= _LEAST_LIKENESS:
                        bar, best = least + cost, head + meant + tail
        return best if best != word else None

    def _part_cost(self, part: str) -> float:
        return PART_COST - math.log(min(self._spans.part_weight(part), 1)) if part else 0

    def _is_part(self, part: str) -> bool:
        """A short form with an ending is too often chance."""
        forms = self._mixture.forms(part) if self._spans.part_weight(part) else ()
        return any(len(form) >= _SHORTEST_PART and part.startswith(form) for form in forms)

    def _frames(self, word: str) -> Iterator[tuple[str, str, str]]:
        """The whole word, and then what is left between known parts at its ends."""
        yield "", word, ""
        cuts = range(_SHORTEST_PART, len(word) - _SHORTEST_PART + 1)
        begins = [cut for cut in cuts if self._is_part(word[:cut])][-2:]
        ends = [cut for cut in cuts if self._is_part(word[cut:])][:2]
        for begin, end in itertools.product([*begins, 0], [*ends, len(word)]):
            if _SHORTEST_PART <= end - begin < len(word):
                yield word[:begin], word[begin:end], word[end:]

    def _known(self, spellings: list[str], *, is_whole: bool) -> Iterator[tuple[float, str]]:
        """Those that a source or the documents have, each with a cost that is less if common."""
        mixture, index = self._mixture, self._index
        stems = mixture.headwords.analyser.stems(spellings)
        for word in filter(
            self._spans.part_weight, itertools.compress(spellings, mixture.may_have(stems))
        ):
            detour = _DETOUR_COST * (word not in mixture.forms(word))
            yield detour + (self._part_cost(word) - PART_COST) / 2, word
        if is_whole:
            yield from ((0, word) for word in spellings if word in mixture.headwords.function_words)
            for word, term in zip(spellings, index.analyser.stems(spellings), strict=True):
                if term in index.terms:
                    surface = index.surfaces[number := index.terms[term]]
                    detours = 1 + (word != surface) + 1 / index.frequencies[number]
                    yield _DETOUR_COST * detours, surface

    def _as_listed(self, word: str) -> str:
        """A changed letter may leave the right stem with an ending that does not exist."""
        return next(iter(difflib.get_close_matches(word, self._mixture.forms(word), 1)), word)

    @functools.cached_property
    def _followers(self) -> dict[str, set[str]]:
        """The letters that may follow each letter, or a blank, in a sample of both languages."""
        words = [*self._mixture.some_keys(_SAMPLE), *self._index.surfaces[:_SAMPLE]]
        text = " ".join(["", *words, *self._mixture.headwords.function_words, ""])
        followers = defaultdict(set)
        for first, second in set(itertools.pairwise(text)):
            followers[first].add(second)
        return dict(followers)

    @functools.cached_property
    def _accented(self) -> dict[str, str]:
        return {c: anyascii(c) for c in sorted(self._followers) if "À" <= c < "ɐ" or "Ḁ" <= c < "ἀ"}

    def _accents(self, word: str) -> Iterator[str]:
        """Without accents, with others, and with ü for ue."""
        if not _LATIN.search(word):  # its transliteration is no slip, and would outvote its sense
            return
        yield (plain := anyascii(word))
        yield regex.sub("[aou]e", lambda pair: "äöü"["aou".index(pair[0][0])], word)
        changes = [
            (at, letter)
            for letter, base in self._accented.items()
            if len(plain) == len(word)
            for at in range(len(word))
            if plain[at] == base
        ]
        choices = (itertools.combinations(changes, n + 1) for n in range(_MAX_ACCENTS))
        for chosen in itertools.islice(itertools.chain(*choices), _MAX_ACCENTED):
            letters = list(word)
            for at, letter in chosen:
                letters[at] = letter
            yield "".join(letters)

    def _letters(self, word: str) -> Iterator[str]:
        """With one letter fewer, more or changed."""
        for at in range(len(word) + 1):
            head, tail = word[:at], word[at + 1 :]
            yield head + tail
            letters = sorted(filter(str.isalpha, self._followers.get(head[-1:] or " ", ())))
            for rest in (word[at:], tail):
                fitting = (c for c in letters if not rest or rest[0] in self._followers[c])
                yield from [head + letter + rest for letter in fitting]


def _likeness(word: str, other: str) -> float:
    return difflib.SequenceMatcher(None, anyascii(word), anyascii(other)).ratio()


def _swaps(word: str) -> Iterator[str]:
    return (word[: at - 1] + word[at] + word[at - 1] + word[at + 1 :] for at in range(1, len(word)))


def _irregular_stems(word: str) -> Iterator[str]:
    """Without the last letter and another, as obten for obtient."""
    return (word[:at] + word[at + 1 : -1] for at in range(1, len(word) - 1))
