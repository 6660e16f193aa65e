"""Train the embedded translator on parallel text, and tune its weights for BLEU."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from mlcl_plugins.clir.forest.packed import Names, Vocabulary, concatenate, starts
from mlcl_plugins.clir.forest.programme import edge_scores, infer
from mlcl_plugins.clir.translators.bigrams import learn_bigrams
from mlcl_plugins.clir.translators.embedded import FEATURES, Decoder, Translator
from mlcl_plugins.clir.translators.lexicon import Lexicon, learn_lexicon
from mlcl_plugins.clir.translators.model_one import Texts
from mlcl_plugins.files.errors import InputError, note, warn
from mlcl_plugins.files.reading import PathLike, count_parallel, numbered_lines
from mlcl_plugins.text.analyser import Analyser

MAX_SENTENCE_WORDS = 200

_HELD_OUT = 500
_MAX_TUNING_PAIRS = 200_000  # behind the lexicon with which the five weights are tuned
_START = dict(zip(FEATURES, (0.5, 0.5, 1.0, 0.0, 0.1), strict=True))
_STEPS = dict(zip(FEATURES, (0.4, 0.4, 1.0, 2.0, 0.2), strict=True))


class ParallelText:
    """Source terms beside target words, each stem in its commonest spelling."""

    def __init__(
        self,
        files: Sequence[tuple[PathLike, PathLike]],
        source: Analyser,
        target: Analyser,
        pairs: Sequence[tuple[str, str]] = (),
    ) -> None:
        """`files` holds a source file and its translation, line for line. `pairs` adds texts."""
        counts = [count_parallel(*pair) for pair in files]

        def lines(side: int) -> Iterator[str]:
            for paths, count in zip(files, counts, strict=True):
                yield from (
                    line for _, line in itertools.islice(numbered_lines(paths[side]), count)
                )
            yield from (pair[side] for pair in pairs)

        source_words, sources = _numbered(lines(0), source)
        target_words, targets = _numbered(lines(1), target)
        usable = _usable_pairs(sources, targets, files[0][0] if files else "--memory")
        self.terms = Vocabulary()
        term_of = np.array([self.terms[source.term(word)] for word in source_words], np.int32)
        self.words, word_of = _commonest_forms(target_words, targets, target)
        self.sources, self.targets = sources.select(usable), targets.select(usable)
        uses = np.bincount(self.sources.words, minlength=len(source_words))
        self.commonest = [source_words[word] for word in np.argsort(-uses, kind="stable").tolist()]
        self.held_out, self.for_tuning = _divide(int(usable.sum()))
        self.held_out_sentences = _spell(self.sources.select(self.held_out), source_words)
        self.sources.words[:] = term_of[self.sources.words]
        self.targets.words[:] = word_of[self.targets.words]

    def lexicon(self, only: np.ndarray | None = None) -> Lexicon:
        return learn_lexicon(
            self.sources if only is None else self.sources.select(only),
            self.targets if only is None else self.targets.select(only),
            self.terms.strings,
            self.words.strings,
        )


def train_translator(
    files: Sequence[tuple[PathLike, PathLike]], source: Analyser, target: Analyser, *, width: int
) -> Translator:
    text = ParallelText(files, source, target)

    def train(only: np.ndarray | None, weights: dict[str, float]) -> Translator:
        lexicon = text.lexicon(only)
        targets = text.targets if only is None else text.targets.select(only)
        bigrams = learn_bigrams(targets, len(text.words))
        return Translator(source, target, lexicon, text.words, bigrams, weights, width)

    weights = _START
    if text.held_out_sentences:
        references = _spell(text.targets.select(text.held_out), text.words.strings)
        weights = _tune_for_bleu(
            train(text.for_tuning, _START), text.held_out_sentences, references
        )
    return train(None, weights)


def _usable_pairs(sources: Texts, targets: Texts, path: PathLike) -> np.ndarray:
    lengths = [np.diff(texts.start) for texts in (sources, targets)]
    usable = (np.minimum(*lengths) > 0) & (np.maximum(*lengths) <= MAX_SENTENCE_WORDS)
    if not usable.any():
        raise InputError(f"{path} holds no usable pair. Give one sentence on each line.")
    if not usable.all():
        warn(
            f"{(~usable).sum():,} parallel sentence(s) are empty or longer than "
            f"{MAX_SENTENCE_WORDS} words, and are left out."
        )
    return usable


def _divide(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Which pairs are held out, and which train the translator that is tuned on those."""
    random = np.random.default_rng(0)
    held_out = np.zeros(count, bool)
    held_out[random.choice(count, min(_HELD_OUT, count // 10), replace=False)] = True
    return held_out, ~held_out & (random.permutation(count) < _MAX_TUNING_PAIRS)


def _numbered(lines: Iterable[str], analyser: Analyser) -> tuple[list[str], Texts]:
    words = Vocabulary()
    texts = Texts.of(map(words.__getitem__, analyser.words(line)) for line in lines)
    return words.strings, texts


def _commonest_forms(
    surfaces: list[str], texts: Texts, analyser: Analyser
) -> tuple[Vocabulary, np.ndarray]:
    """Search sees only stems, so each is spelt one way and no option is spent on inflection."""
    uses = np.bincount(texts.words, minlength=len(surfaces))
    stems = [analyser.term(word) or word for word in surfaces]
    form = {stems[word]: surfaces[word] for word in np.argsort(uses, kind="stable").tolist()}
    words = Vocabulary(["", "\n"])  # UNKNOWN and BOUNDARY
    return words, np.array([words[form[stem]] for stem in stems], np.int32)


def _spell(texts: Texts, words: Sequence[str]) -> list[str]:
    return [
        " ".join(words[word] for word in texts.words[begin:end])
        for begin, end in itertools.pairwise(texts.start)
    ]


def _tune_for_bleu(
    translator: Translator, sentences: list[str], references: list[str]
) -> dict[str, float]:
    """Coordinate ascent with shrinking steps, on held-out pairs."""
    from sacrebleu.metrics import BLEU

    names = Names()
    decoder = Decoder(translator, names, translator.weights)
    forest, goals = concatenate([decoder.lattice(sentence) for sentence in sentences])
    places = np.flatnonzero(forest.symbols > 0)
    edges = np.searchsorted(forest.symbol_start, places, side="right") - 1
    owners = np.searchsorted(forest.edge_start[goals + 1], edges, side="right")
    metric = BLEU(tokenize="none", force=True, references=[references])

    def bleu(weights: dict[str, float]) -> float:
        scores = edge_scores(forest, np.array([weights[name] for name in names.features]))
        used = infer(forest, scores, goals, viterbi=True).counts[edges] > 0  # in word order
        lengths = np.bincount(owners[used], minlength=len(goals))
        best = Texts(starts(lengths), forest.symbols[places[used]])
        return metric.corpus_score(_spell(best, names.words.strings), None).score

    weights, best = dict(_START), bleu(_START)
    for shrink, name, sign in itertools.product((1, 1, 2, 4), FEATURES[1:], (1, -1)):
        while True:
            trial = weights | {name: weights[name] + sign * _STEPS[name] / shrink}
            if trial["Backward"] < 0 or (score := bleu(trial)) <= best:
                break
            weights, best = trial, score
    note(f"The translator's BLEU is {best:.1f}, on stems of {len(sentences)} held-out pairs.")
    # BLEU leaves the scale open. This one makes posteriors as sharp as the lexicon's own.
    scale = weights["Forward"] + weights["Backward"]
    return {name: round(weight / scale, 6) for name, weight in weights.items()}
