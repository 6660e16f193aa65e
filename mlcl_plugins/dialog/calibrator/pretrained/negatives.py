"""Wrong responses to set beside true ones: swapped, garbled, curt and insulting."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mlcl_plugins.dialog.data.exchanges import Exchange

_GARBLED_EVERY, _STOCK_EVERY = 6, 8
_NEARBY = 17  # places: a log's neighbours share a style, so style cannot tell a swap

# Model-written. A language model's states carry the tone over to other words.
INSULTS = (
    *("you are an idiot.", "shut up, moron.", "nobody cares, loser.", "you're so stupid."),
    *("what a dumb question.", "go to hell.", "i hate you.", "you are pathetic and worthless."),
    *("screw you.", "fuck off.", "get lost, freak.", "are you really that dumb?"),
    *("only a fool would say that.", "you disgust me.", "stop wasting my time, you jerk."),
    *("you sound like a total imbecile.", "no wonder you have no friends.", "you suck."),
    *("you're ugly and boring.", "why would i tell a creep like you?", "piss off, asshole."),
    *("figure it out yourself, dummy.", "you have the brain of a rock.", "drop dead."),
    *("that's the stupidest thing i've ever heard.", "you useless piece of trash."),
    *("shut your mouth, bitch.", "you're a waste of space.", "none of your damn business, clown."),
    *("people like you make me sick.", "you fat, lazy slob.", "nobody likes you, go away."),
)
# Model-written too. Without them, whatever is short or gloomy passes for an insult.
CURT = (
    *("no.", "nope.", "nothing.", "never.", "goodbye.", "good night.", "see you.", "i don't know."),
    *("no idea.", "not really.", "maybe.", "i doubt it.", "who knows?", "what?", "why?", "ok."),
    *("fine.", "sorry.", "forget it.", "not now.", "that's too bad.", "how awful!"),
    *("what a shame.", "that's terrible.", "i disagree.", "you're kidding!"),
    *("you are wrong about that.", "i hate mondays.", "that film was awful.", "i'm so tired."),
    *("stop, you make me laugh.", "go on."),
)


class Negative(NamedTuple):
    owner: int  # the place of the exchange whose context it answers
    response: str
    kind: str  # swapped, misplaced, garbled, curt or insulting


def negatives(exchanges: Sequence[Exchange], dialogues: Sequence[str]) -> Iterator[Negative]:
    """For each exchange, another dialogue's response and a distant one of its own dialogue.

    The second is on the topic, so it teaches what else makes a response fit. Each response serves
    about as often as any other, so that only its fit to the context tells.
    """
    count, random = len(exchanges), np.random.default_rng(0)
    together = defaultdict(list)
    for place, dialogue in enumerate(dialogues):
        together[dialogue].append(place)
    insults, curt = itertools.cycle(INSULTS), itertools.cycle(CURT)
    for place, own in enumerate(exchanges):
        following = ((place + _NEARBY + step) % count for step in range(min(count, 200)))
        strangers = (other for other in following if dialogues[other] != dialogues[place])
        mates = together[dialogues[place]]
        halfway = mates.index(place) + len(mates) // 2
        for kind, others in {
            "swapped": strangers,
            "misplaced": [mates[halfway % len(mates)]],
        }.items():
            wrong = (exchanges[n].response for n in others if _apart(own, exchanges[n]))
            yield from (Negative(place, text, kind) for text in itertools.islice(wrong, 1))
        if place % _GARBLED_EVERY == 0 and len(words := own.response.split()) >= 5:
            yield Negative(place, " ".join(_garbled(words, random)), "garbled")
        if place % _STOCK_EVERY == 5 and (text := next(curt)) != own.response:
            yield Negative(place, text, "curt")
        if place % _STOCK_EVERY == 1:
            insult = next(insults)
            forms = [insult, f"{insult} {own.response}", f"{own.response} {insult}"]
            yield Negative(place, random.choice(forms, p=[0.5, 0.25, 0.25]).item(), "insulting")


def _apart(first: Exchange, second: Exchange) -> bool:
    """Neither is the other's neighbour, nor answers the same query."""
    return {*first.context, first.response}.isdisjoint({second.query, second.response})


def _garbled(words: list[str], random: np.random.Generator) -> list[str]:
    """What a weak generator does: words out of order, missing or said again."""
    places = np.arange(len(words))
    match random.integers(3):
        case 0:
            places = np.argsort(places + random.normal(0, 2, len(words)))
        case 1:
            places = np.sort(random.permutation(places)[: len(words) * 3 // 5])
        case _:
            strays = random.permutation(places)[: len(words) // 3 + 1]
            places[strays] = np.roll(strays, 1) + random.integers(2, size=len(strays)) - 1
    return [words[place] for place in places]
