"""A glossary outranks whatever translated and whatever was learned."""

import shutil

import pytest
from commands import mlcl, mlcl_error

from mlcl_plugins.api import Retriever
from mlcl_plugins.clir.translators.glossary import Glossary, Rule
from mlcl_plugins.text.analyser import Analyser

HEADER = "source\ttarget\trule"


@pytest.mark.parametrize("setting", ["ramp", "listwise", None])
def test_pin_ban_and_keep(shop, tuned, write, setting):
    model = setting and getattr(tuned, setting)
    rules = ["Zangen\tchain\t", "Stahl\tsteel\tBAN", "brass\t\tkeep", "aus Holz\tcopper\tpin"]
    plain = Retriever(shop.data, model).weighted_words
    ruled = Retriever(shop.data, model, glossary=write("g.tsv", HEADER, *rules)).weighted_words
    assert list(ruled("Zange")) == ["chain"] and list(ruled("Brass")) == ["brass"]
    assert "steel" in plain("Stahl") and "steel" not in ruled("Stahl")
    assert list(ruled("aus Holz")) == ["copper"]
    assert ruled("Holz, klein") == pytest.approx(plain("Holz, klein"))
    assert "steel" not in ruled("Stahl", translation="steel lock")
    assert {"chain", "lock"} <= ruled("Zange Schloss", translation="lock").keys()


@pytest.fixture(scope="module")
def mixed(shop, tools, tmp_path_factory):
    root = tmp_path_factory.mktemp("mixed")
    dictionary = shutil.copy(tools.sample / "dictionary.tsv", root)
    with open(dictionary, "a", encoding="utf-8") as stream:
        stream.write("kleine Kette\tlight lock\nKettenrolle\tcastor\n")
    options = ["--query-lang", "de", "--out"]
    mlcl(
        "clir", "lattices", shop.root / "queries", "--dictionary", dictionary, *options, root / "l"
    )
    mlcl("clir", "prepare", shop.collection, "--candidates", root / "l", *options, root / "data")
    return root / "data"


@pytest.mark.parametrize(
    ("rule", "query", "words"),
    [
        ("Kette\tladder\tpin", "Stahlkette", {"steel", "ladder"}),
        ("Kette\tladder\tpin", "kleine Kette", {"small", "ladder"}),
        ("Stahlkette\tladder\tpin", "Stahlkette", {"ladder"}),
        ("Stahlkette\tladder\tpin", "Stahlkette Stahl", {"ladder", "steel"}),
        ("Stahlkette\tchain\tban", "Stahlkette", {"steel"}),
        ("Kette\tlight lock\tban", "kleine Kette, leicht", {"small", "chain", "light"}),
        ("Holz\tsteel\tban", "Holz Stahl", {"wood", "steel"}),
    ],
)
def test_rules_reach_into_compounds_and_phrases(mixed, write, rule, query, words):
    retriever = Retriever(mixed, posterior=True, glossary=write("g.tsv", HEADER, rule))
    assert retriever.weighted_words(query).keys() == words


def test_a_pinned_term_survives_pruning_and_an_absent_one_is_named(shop, tuned, write):
    glossary = write("g.csv", "Scheibe,small", "Holz,timber")
    options = ["--format", "lucene", "--data", shop.data, "--glossary", glossary, "--max-terms", 1]
    done = mlcl("clir", "export", tuned.listwise, *options, "--query", "Zange Scheibe Holz")
    assert done.stdout.startswith("1\tsmall^") and done.stdout.count("^") == 1
    assert f"{glossary}:2: no document has 'timber'" in done.stderr


def test_the_reports_model_keeps_the_glossary(shop, tuned, write, tmp_path):
    first = write("first.tsv", "Zange\tchain", "Hahn\tlock")
    mlcl("clir", "report", shop.data, tuned.listwise, "--out", tmp_path / "r", "--glossary", first)
    first.unlink()
    model = tmp_path / "r/model.pt"
    searched = mlcl("clir", "search", shop.data, "--model", model).stdout
    assert searched == (tmp_path / "r/tuned.trec").read_text()
    assert searched != mlcl("clir", "search", shop.data, "--model", tuned.listwise).stdout
    later = Retriever(shop.data, model, glossary=write("later.tsv", "Hahn\ttap"))
    assert later.weighted_words("Zange Hahn").keys() == {"chain", "tap"}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("HAHN\ttaps\tban", "{0}:4: ban 'HAHN' as 'taps' contradicts {0}:2, pin 'Hahn' as 'tap'"),
        ("Hahn\trooster\tpin", "{0}:4: pin 'Hahn' as 'rooster' contradicts {0}:2"),
        ("Hahn\t\tkeep", "{0}:4: keep 'Hahn' contradicts {0}:2"),
        ("M8\tM8\tban", "{0}:4: ban 'M8' as 'M8' contradicts {0}:3, keep 'M8'"),
        ("Bank\tbench\tallow", "{0}:4: 'allow' is no rule"),
        ("Bank\t\tpin", "{0}:4: the target is empty"),
        ("\tbench\tpin", "{0}:4: the source is empty"),
        ("?\tbench\tpin", "{0}:4: the source '?' has 0 words"),
        ("Bank\tbench\tkeep", "{0}:4: 'Bank' is to be kept, yet has the target 'bench'"),
    ],
)
def test_faults_name_their_lines(write, row, message):
    path = write("g.tsv", HEADER, "Hahn\ttap\tpin", "M8\t\tkeep", row)
    assert message.format(path) in mlcl_error("clir", "glossary", path, "--query-lang", "de")


def test_rules_that_agree_pass(write):
    path = write("g.tsv", HEADER, "Hahn\ttap\tpin", "hahn\tTaps\tpin", "Hahn\trooster\tban")
    assert mlcl("clir", "glossary", path).stdout == "2 pin, 1 ban, 0 keep\n"


def test_each_of_many_bans_on_one_word_is_analysed_once(monkeypatch):
    analysed, terms = [], Analyser.terms
    monkeypatch.setattr(Analyser, "terms", lambda *args: analysed.append(1) or terms(*args))
    rules = [Rule("Bank", f"word{n}", "ban", f"g:{n}") for n in range(500)]
    glossary = Glossary([*rules, Rule("Bank", "bench", "pin", "g")], Analyser("de"), Analyser("en"))
    assert len(glossary.rules_for(["bank"])) == 501 and len(analysed) <= 502
