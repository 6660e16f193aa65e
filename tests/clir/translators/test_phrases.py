import itertools

from mlcl_plugins.clir.forest.packed import Vocabulary
from mlcl_plugins.clir.translators.model_one import Texts
from mlcl_plugins.clir.translators.phrases import joined


def joining(*sentences):
    terms = Vocabulary()
    texts = joined(Texts.of([terms[c] for c in line] for line in sentences), terms, idle={"の"})
    spans = itertools.pairwise(texts.start)
    return [" ".join(terms.strings[word] for word in texts.words[a:b]) for a, b in spans]


def test_the_closest_neighbours_are_joined():
    # Dice: 1/2 for ab, 1 for bc, 1/2 for cd.
    assert joining("abcd", "bc", "a", "d") == ["a bc d", "bc", "a", "d"]
    assert joining("abcd", "ab", "cd") == ["ab cd", "ab", "cd"]


def test_no_phrase_crosses_a_function_word_or_a_sentences_end():
    assert joining("aのb", "c", "d") == ["a の b", "c", "d"]
    assert joining("a") == ["a"]


def test_of_equals_the_first_are_joined():
    assert joining("abc") == ["ab c"]
