"""Search a bundle or prepared data: hits to read, JSON, or a TREC run."""

import functools
import itertools
import json
import textwrap
from collections.abc import Iterable, Iterator

from mlcl_plugins.clir.forest.compiling import interpreting
from mlcl_plugins.clir.search.collection import opaque_id
from mlcl_plugins.clir.search.engines import lucene_query
from mlcl_plugins.clir.search.runs import DEPTH, run_lines
from mlcl_plugins.clir.serving.answers import Answer, Hit, SearchBox, Wanted
from mlcl_plugins.clir.serving.bundle import Bundle
from mlcl_plugins.clir.serving.finders import Finder
from mlcl_plugins.clir.serving.snippets import one_line
from mlcl_plugins.clir.serving.texts import Filter
from mlcl_plugins.clir.serving.translation import Translations
from mlcl_plugins.files.errors import InputError, excerpts, note, warn
from mlcl_plugins.workflows.clir.search.query_source import QuerySource

EMPTY_ADVICE = "Give its words in a glossary or a dictionary."

_READ_DEPTH = 10
_INTERPRETED_CHARACTERS = 500  # up to here, translating takes less time than loading numba
_ANNOUNCED_WORDS, _LISTED_TRANSLATIONS = 12, 5
_LEAST_LISTED_SCORE = 0.005
_WIDTH, _INDENT = 100, " " * 4


def search_lines(
    box: SearchBox,
    source: QuerySource,
    *,
    depth: int | None,
    offset: int,
    explain: bool,
    as_json: bool,
    filter: Wanted | None = None,
) -> Iterable[str]:
    """A bundle answers a typed query with hits to read. Otherwise a run is the default."""
    translations, is_typed = source.translations(box), bool(source.typed and not source.candidates)
    if explain or as_json or (is_typed and isinstance(box.data, Bundle)):
        answer_to = functools.partial(
            box.answer_to, depth=depth or _READ_DEPTH, offset=offset, explain=explain, filter=filter
        )
        answers = ((key, answer_to(translation)) for key, translation in translations)
        headed = len(source.typed) != 1
        usual = (
            None if len(box.data_of) > 1 and not source.lang else source.lang or box.languages.first
        )
        lines = _as_json(answers) if as_json else _as_text(answers, offset, usual, headed=headed)
        if not is_typed or sum(map(len, source.typed)) > _INTERPRETED_CHARACTERS:
            return lines
        with interpreting():
            return list(lines)
    if offset:
        raise InputError("a run starts at the first hit. Leave out --offset, or add --json.")
    if source.typed:
        translations = _announce_words(translations, box)
    if not box.engine:
        translations = announce_empty(translations)
    drop = box.data.drop_self_matches and not source.typed
    return trec_lines(
        box.finder, translations, depth or DEPTH, drop_self_matches=drop, filter=box.filter(filter)
    )


def trec_lines(
    finder: Finder,
    translations: Translations,
    depth: int,
    *,
    drop_self_matches: bool,
    filter: Filter | None = None,
) -> Iterator[str]:
    for key, translation in translations:
        found = finder.ranking(translation, depth + drop_self_matches, filter)
        place = f"a hit of {key}"
        spelt = ((opaque_id(document, place), score) for document, score in found)
        kept = [hit for hit in spelt if not (drop_self_matches and hit[0] == key)]
        yield from run_lines([(key, kept[:depth])])


def announce_empty(translations: Translations) -> Translations:
    """The same queries, and after them a warning of those that can find nothing."""
    empty = []
    for key, translation in translations:
        if not len(translation.query.terms):
            empty.append(key)
        yield key, translation
    if len(empty) == 1:
        warn(f"query {empty[0]} has no translation that a document has. {EMPTY_ADVICE}")
    elif empty:
        warn(
            f"{len(empty):,} queries have no translation that a document has: {excerpts(empty)}. "
            "Give their words in a glossary or a dictionary."
        )


def _announce_words(translations: Translations, box: SearchBox) -> Translations:
    for key, translation in translations:
        if words := translation.words():
            more = " ..." if len(words) > _ANNOUNCED_WORDS else ""
            note(f"query {key}: {lucene_query(words[:_ANNOUNCED_WORDS], None)}{more}")
        if translation.is_from_text:
            translator = box.languages[translation.lang]
            for typed, word in translator.corrected(translation.text)[1].items():
                note(_correction_notice(typed, word))
            if lost := translator.untranslated(translation.text):
                note(f"No translation was found for {excerpts(lost)}.")
        yield key, translation


def _correction_notice(typed: str, word: str) -> str:
    return f'Searched for {word} instead of {typed}. To search for it as it is, type "{typed}".'


def _as_json(answers: Iterable[tuple[str, Answer]]) -> Iterator[str]:
    return (json.dumps({"id": key, **answer}, ensure_ascii=False) for key, answer in answers)


def _as_text(
    answers: Iterable[tuple[str, Answer]], offset: int, usual: str | None, *, headed: bool
) -> Iterator[str]:
    """A language other than the `usual` one is named."""
    for number, (key, answer) in enumerate(answers):
        if headed:
            yield from [""] * bool(number) + [f"== {key}: {one_line(answer['query'])}"]
        if answer["lang"] != usual:
            yield f"Language: {answer['lang']}"
        yield from _readable(answer, offset)


def _readable(answer: Answer, offset: int) -> Iterator[str]:
    yield from (_correction_notice(**correction) for correction in answer["corrections"])
    for source, terms in itertools.groupby(answer["terms"], key=lambda term: term["source"]):
        own = [f"{term['word']} {term['weight']:.2g}" for term in terms]
        if source and len(own) > _LISTED_TRANSLATIONS:
            own[_LISTED_TRANSLATIONS:] = ["..."]
        yield one_line(_arrow(source, ", ".join(own)))
    for absent in answer["absent"]:
        yield one_line(_arrow(absent["source"], f"{absent['word']}: no document has this word"))
    if answer["untranslated"]:
        yield f"No translation was found for {excerpts(answer['untranslated'])}. {EMPTY_ADVICE}"
    if not answer["hits"]:
        yield "There are no further hits." if offset else "No document matches."
    for rank, hit in enumerate(answer["hits"], offset + 1):
        yield ""
        yield from _hit_lines(rank, hit)


def _hit_lines(rank: int, hit: Hit) -> Iterator[str]:
    key = one_line(hit["id"])
    heading = f"{hit['title']}  [{key}]" if hit["title"] else f"[{key}]"
    yield f"{rank:2}. {heading}  {hit['score']:.2f}"
    yield from textwrap.wrap(
        hit["snippet"], _WIDTH, initial_indent=_INDENT, subsequent_indent=_INDENT
    )
    reasons = hit.get("explanation", [])
    listed = [reason for reason in reasons if reason["score"] >= _LEAST_LISTED_SCORE]
    for reason in listed:
        pair = one_line(_arrow(reason["source"], reason["word"]))
        yield f"{_INDENT}{reason['score']:+6.2f}  {pair}"


def _arrow(source: str, target: str) -> str:
    return f"{source} → {target}" if source else target
