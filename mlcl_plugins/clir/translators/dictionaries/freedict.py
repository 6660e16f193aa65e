"""Find the entries in FreeDict's files for dictd, which are laid out for people to read.

An entry is a heading, with the headwords and often their sounds and grammar, and then one
translation or numbered senses. Definitions, notes and examples stand between them.
"""

import itertools
import re
from collections.abc import Iterable, Iterator

from mlcl_plugins.clir.translators.dictionaries.remarks import without_remarks

_OPENING_LINES = 2000

# Those of a translation's abbreviation follow a comma and two blanks.
_SOUNDS = re.compile(r"\S(?<!,(?=  /)) {1,2}//?[^/\s](?:[^/]|</)*/+(?:[ ,]|$)")
_GRAMMAR = re.compile(r"[^<]+( <[^>]+>)+")
_SENSE = re.compile(r"(?:[IVX]+\.  (?:<[^>]*> *)?(?:\d+\. +)?| ?\d+\. +)(?: ?[a-z]\. +)?")
_FIRST_SENSE = re.compile(r"[1I]\. |  \S")
_ASIDE = re.compile(r" {3}| see:| - | \d+\.$|\w+://")
# The Japanese dictionary runs a sense's last note on usage into its translation.
_USAGE_NOTE = re.compile(
    r" +Note: (?:abbreviation|archaism|colloquialism|derogatory|(?:manga )?slang|proverb|sensitive"
    r"|yojijukugo|word usually written using kana alone|(?:obsolete|obscure|humorous) term"
    r"|jocular, humorous term|onomatopoeic or mimetic word|idiomatic expression|rare"
    r"|vulgar expression or word|(?:children's|familiar|\w+ term or|[\w ]+ \(\w+go\)) language)"
)
_IDIOM = re.compile(r"[( ]:\w")  # `on file (:on :file)`, which has a translation of its own
_CLUTTER = re.compile(
    r" \d+\.$"  # the number of the next definition
    r"|^ ?\w[\w ]* of \{[^}]*\}:"  # `Plural of {ubavu}: rib`
    r"|(?:(?<=>)[^,<]+|[A-Z][^\s,]*),  /[^/]*/"  # `departure <n>dep.,  /dep/`
)
_AFTERWORD = re.compile(r"(?:(?<=\w{3})(?<!sth|etw|jd[mns])\.|:)(?: .*|$)|\(.*")  # more idioms


def freedict_entries(lines: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
    """Each heading and its senses' translations. No line may be blank."""
    heading, senses = "", list[str]()
    awaited = False  # whether a heading or a sense still lacks its translation
    in_phrase = False  # whether the senses are those of a phrasal verb
    lines = iter(lines)
    opening = _without_preface(list(itertools.islice(lines, _OPENING_LINES)))
    has_sounds = 20 * sum(bool(_SOUNDS.search(line)) for line in opening) > len(opening)
    for line, following in itertools.pairwise(itertools.chain(opening, lines, [""])):
        if awaited and (usage := _USAGE_NOTE.match(line)):
            line = line[usage.end() :]
        elif _ASIDE.match(line):
            continue
        elif _is_heading(line, following, awaited=awaited, has_sounds=has_sounds):
            if senses:
                yield heading, senses
            heading, senses, awaited, in_phrase = line, [], True, False
            continue
        elif sense := _SENSE.match(line):
            line, awaited = line[sense.end() :], True
            in_phrase = "Phras>" in sense[0] or (in_phrase and sense[0][0] not in "IVX")
        if awaited and (text := without_remarks(_CLUTTER.sub("", line))):
            awaited = False
            if heading and not in_phrase and not _IDIOM.search(line):
                senses.append(_AFTERWORD.sub("", text).replace("~", " "))
    if senses:
        yield heading, senses


def _without_preface(opening: list[str]) -> list[str]:
    """The preface opens with the dictionary's title, and closes with it."""
    title = next((line for line in opening if not line.startswith("00")), "")
    if not title or _SOUNDS.search(title) or _GRAMMAR.fullmatch(title):
        return opening
    last = max(place for place, line in enumerate(opening) if line.startswith(title))
    return opening[last + 1 :]


def _is_heading(line: str, following: str, *, awaited: bool, has_sounds: bool) -> bool:
    if _SENSE.match(line):
        return False
    if not has_sounds:  # nor has it definitions, so headings and translations take turns
        return not awaited or bool(_GRAMMAR.fullmatch(line))
    if _SOUNDS.search(line):
        return True
    is_marked = _GRAMMAR.fullmatch(line) or _FIRST_SENSE.match(following)
    return bool(is_marked) and not awaited and not line.startswith(" ")
