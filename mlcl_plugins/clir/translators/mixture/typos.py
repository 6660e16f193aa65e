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
from mlcl_plugins.clir.translators.mixture.vocabulary import spelt_alike
from mlcl_plugins.text.spellings import is_katakana, plain_katakana

# Many real words are one letter apart, and few differ only by a swap or an accent. There is one
# way to lose a given letter, and there are many to get it wrong.
_ACCENT_COST, _SWAP_COST, _LOST_COST, _LETTER_COST, _IRREGULAR_COST = 0.5, 2.0, 2.25, 3.0, 3.0
_START_COST = 1.5  # people seldom get the first letter wrong
_SCRAP_COST = 2.0  # of a compound's part that is known only by its stem
_RARITY_COST = 1.0  # of a word that leads to one document, against one that leads to all
_STEM_COST = 1.0  # of a spelling that is known only by its stem
_FOREIGN_COST = 0.5  # of one in the documents' language
_NAME_COST_PER_LETTER = 0.75  # a short word is more often a name than a slip
_ENCODER_DISCOUNT = 1.5  # where an encoder translates it, an unknown word is nothing unusual
_SHORTEST_PART, _LONGEST_WORD, _MAX_ACCENTS, _MAX_ACCENTED = 4, 40, 3, 200
_LEAST_LIKENESS = 0.7  # of a word and its correction, since a stem may have far-off forms
_LEAST_FORM_LIKENESS = 0.6
_SAMPLE = 2000  # words of each language
_CACHED_PAIRS = 5000
# Where compounds are written as one word. Elsewhere, a long word has known parts only by chance.
_COMPOUNDING = {"af", "da", "de", "et", "fi", "hu", "is", "ja", "nl", "no", "sv"}
_KATAKANA = [chr(code) for code in range(ord("ア"), ord("ン") + 1)]
_LATIN = regex.compile(r"\p{Latin}")


class Speller:
    """Safe to share between threads."""

    def __init__(self, mixture: Mixture, index: Index, spans: SpanFinder) -> None:
        self._mixture, self._index, self._spans = mixture, index, spans
        self._analyser = mixture.headwords.analyser
        self._fitting = functools.lru_cache(_CACHED_PAIRS)(self._letters_between)

    def correction(self, word: str) -> str | None:
        if not 0 < len(word) <= _LONGEST_WORD or self._spans.knows(word):
            return None
        if is_katakana(word) and all(map(self._spans.knows, self._analyser.words(word))):
            return None
        as_name = PART_COST + _NAME_COST_PER_LETTER * len(word)
        as_name -= _ENCODER_DISCOUNT * bool(self._mixture.neighbours)
        bar, best = min(as_name, self._split_cost(word)), None
        has_cognate = self._spans.has_cognate(word)
        if has_cognate:  # it is probably right, unless an accent or a swap gives a listed word
            bar = min(bar, PART_COST + _LETTER_COST)
        slips = (
            (_ACCENT_COST, self._accents),
            (_SWAP_COST, _swaps),
            (_LOST_COST, self._with_lost_letter),
            (_LETTER_COST, self._with_right_letter),
            (_IRREGULAR_COST, _irregular_stems),
        )
        for (slip_cost, slip), (head, part, tail) in itertools.product(slips, self._frames(word)):
            least = slip_cost + PART_COST + self._part_cost(head) + self._part_cost(tail)
            is_far = slip_cost > _SWAP_COST
            if least >= bar or (is_far and has_cognate) or self._spans.is_in_documents(part):
                continue
            spellings = [each for each in slip(plain_katakana(part)) if each != part]
            known = list(self._listed(spellings))
            if part == word and not has_cognate:
                known += self._unlisted(spellings)
            elif part == word and slip is _swaps:
                known += [row for row in self._unlisted(spellings) if row[1] in spellings]
            for cost, meant in known:
                cost += least + _START_COST * (is_far and part[1:] in (meant, meant[1:]))
                if cost < bar:
                    meant = self._as_listed(meant) if is_far or is_katakana(meant) else meant
                    if spelt_alike(anyascii(part), anyascii(meant)) >= _LEAST_LIKENESS:
                        # Klein is one letter from kein, which would be dropped.
                        is_lost = is_far and meant in self._mixture.headwords.function_words
                        bar, best = cost, None if is_lost else head + meant + tail
        return best if best != word else None

    def _split_cost(self, word: str) -> float:
        """Almost any typo falls into parts, if whatever has a known stem counts as one."""
        cost, parts = best_split(word, self._spans.part_weight)
        return cost + _SCRAP_COST * sum(not self._is_form(part) for part in parts)

    def _part_cost(self, part: str) -> float:
        return PART_COST - math.log(min(self._spans.part_weight(part), 1)) if part else 0

    def _is_part(self, part: str) -> bool:
        """A short form with an ending is too often chance."""
        forms = self._mixture.forms(part) if self._spans.part_weight(part) else ()
        return any(len(form) >= _shortest_part(part) and part.startswith(form) for form in forms)

    def _is_sound(self, part: str) -> bool:
        """Whether it is listed, or is one or two function words, as in einzustellen."""
        idle = self._mixture.headwords.function_words
        is_idle = part in idle or any({part[:at], part[at:]} <= idle for at in range(len(part)))
        return is_idle or bool(self._spans.part_weight(part))

    def _frames(self, word: str) -> Iterator[tuple[str, str, str]]:
        """The whole word, and then what is left between known parts at its ends."""
        yield "", word, ""
        if self._analyser.language not in _COMPOUNDING:
            return
        shortest = _shortest_part(word)
        cuts = range(shortest, len(word) - shortest + 1)
        begins = [cut for cut in cuts if self._is_part(word[:cut])][-2:]
        ends = [cut for cut in cuts if self._is_part(word[cut:])][:2]
        for begin, end in itertools.product([*begins, 0], [*ends, len(word)]):
            part = word[begin:end]
            if shortest <= len(part) < len(word) and not self._is_sound(part):
                yield word[:begin], part, word[end:]

    def _listed(self, spellings: list[str]) -> Iterator[tuple[float, str]]:
        """Those that a source translates into words of the documents, each with its cost."""
        mixture = self._mixture
        stems = self._analyser.stems(spellings)
        for word in itertools.compress(spellings, mixture.may_have(stems)):
            if documents := self._spans.documents(word):
                detour = _STEM_COST * (not self._is_form(word))
                yield detour + self._rarity(documents), word

    def _unlisted(self, spellings: list[str]) -> Iterator[tuple[float, str]]:
        """Function words, and the documents' own words."""
        index, function_words = self._index, self._mixture.headwords.function_words
        yield from ((0, word) for word in spellings if word in function_words)
        for word, term in zip(spellings, index.analyser.stems(spellings), strict=True):
            if term in index.terms:
                surface = index.surfaces[number := index.terms[term]]
                detour = _FOREIGN_COST + _STEM_COST * (word != surface)
                yield detour + self._rarity(index.frequencies[number]), surface

    def _rarity(self, documents: int) -> float:
        return _RARITY_COST * (1 - math.log(documents) / math.log(self._index.size + 1))

    def _is_form(self, word: str) -> bool:
        return plain_katakana(word) in map(plain_katakana, self._mixture.forms(word))

    def _as_listed(self, word: str) -> str:
        """A changed letter may leave the right stem with an ending that does not exist."""
        forms, least = self._mixture.forms(word), 0 if is_katakana(word) else _LEAST_FORM_LIKENESS
        return next(iter(difflib.get_close_matches(word, forms, 1, least)), word)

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

    def _with_lost_letter(self, word: str) -> Iterator[str]:
        for at in range(len(word) + 1):
            yield from self._joined(word[:at], word[at:])

    def _with_right_letter(self, word: str) -> Iterator[str]:
        """With one letter fewer, or one changed."""
        for at in range(len(word)):
            yield word[:at] + word[at + 1 :]
            yield from self._joined(word[:at], word[at + 1 :])

    def _joined(self, head: str, tail: str) -> list[str]:
        """By each letter that fits between them."""
        return [head + letter + tail for letter in self._fitting(head[-1:] or " ", tail[:1])]

    def _letters_between(self, before: str, after: str) -> list[str]:
        if is_katakana(before) or is_katakana(after):  # nearly any syllable may follow any other
            return _KATAKANA
        letters = sorted(filter(str.isalpha, self._followers.get(before, ())))
        return [letter for letter in letters if not after or after in self._followers[letter]]


def _shortest_part(word: str) -> int:
    """A katakana is a whole syllable."""
    return _SHORTEST_PART - is_katakana(word)


def _swaps(word: str) -> Iterator[str]:
    return (word[: at - 1] + word[at] + word[at - 1] + word[at + 1 :] for at in range(1, len(word)))


def _irregular_stems(word: str) -> Iterator[str]:
    """Without the last letter and another, as obten for obtient."""
    places = () if is_katakana(word) else range(1, len(word) - 1)
    return (word[:at] + word[at + 1 : -1] for at in places)
