"""The keys under which a query's words and phrases are looked up."""

from collections.abc import Sequence
from dataclasses import dataclass

from mlcl_plugins.text.analyser import Analyser
from mlcl_plugins.text.languages import UNSPACED
from mlcl_plugins.text.spellings import plain_katakana

MAX_PHRASE_WORDS = 4


@dataclass(frozen=True)
class Headwords:
    """Inflections and variant spellings of a word have one key, and each a form of its own."""

    analyser: Analyser
    function_words: frozenset[str] = frozenset()

    @property
    def is_unspaced(self) -> bool:
        return self.analyser.language in UNSPACED and not self.analyser.pretokenized

    def form(self, words: Sequence[str]) -> str:
        """Without blanks where the script has none, since a segmenter's cuts vary with context."""
        return ("" if self.is_unspaced else " ").join(words)

    def key(self, words: Sequence[str]) -> str:
        if len(words) == 1 and words[0] in self.function_words:
            return f'"{words[0]}"'  # apart from the words that share its stem, as war and Ware
        return self.key_of_terms([self.analyser.term(word) for word in words])

    def key_of_terms(self, terms: Sequence[str]) -> str:
        return self.form(terms) if self.analyser.pretokenized else plain_katakana(self.form(terms))

    def trimmed(self, words: list[str]) -> list[str]:
        """Without the function words at either end, unless there is only one word."""
        content = [place for place, word in enumerate(words) if word not in self.function_words]
        return words[content[0] : content[-1] + 1] if content else words * (len(words) == 1)
