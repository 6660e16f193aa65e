"""The retrieval recipe without tuning, for several languages, and from Python."""

import datetime
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from clir_fixtures import SAMPLE
from commands import mlcl, recipe
from help_centre import DOCUMENTS, ids, write_dictionaries

from mlcl_plugins.api import InputError, Retriever, build_search
from mlcl_plugins.cli.recipes import parse
from mlcl_plugins.clir.labels.gathering import gather
from mlcl_plugins.clir.search import collection
from mlcl_plugins.workflows.recipes import clir_data

# As if only the `serve` extra were installed.
WITHOUT_TRAINING = """
import sys
sys.modules.update(dict.fromkeys(["torch", "fairseq", "fairseq_cli", "sklearn", "transformers"]))
from mlcl_plugins.cli import main
main()
"""
FRENCH = "pince pliers,écrou nut,acier steel,laiton brass,cuivre copper,petit small,grand large"


def redone(told):
    return re.findall(r"\[(\S+)\] took", told)


@pytest.fixture
def pages(write):
    for own in DOCUMENTS:
        path = write(f"pages/{own['id']}.md", f"# {own['title']}", own["text"])
    return path.parent


def test_no_tune_needs_neither_torch_nor_fairseq(pages, tmp_path):
    sources = [f"--dictionary={c}={path}" for c, path in write_dictionaries(tmp_path).items()]
    command = [sys.executable, "-c", WITHOUT_TRAINING, "recipe", "clir", pages, tmp_path / "run"]
    done = subprocess.run([*command, *sources, "--no-tune"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert ids(Retriever(tmp_path / "run/bundle").answer("facture"))[0] == "invoice.md"
    refused = subprocess.run([*command, *sources], capture_output=True, text=True)
    assert refused.returncode == 2 and "`train` extra" in refused.stderr


def test_pages_are_parsed_once_and_a_large_dictionary_read_once(
    pages, tmp_path, monkeypatch, capsys
):
    parsed, read_page = [], collection.read_page
    monkeypatch.setattr(collection, "read_page", lambda p: parsed.append(p) or read_page(p))
    monkeypatch.setattr(clir_data, "_LARGE_DICTIONARY_BYTES", 10)
    options = {"dictionaries": write_dictionaries(tmp_path, ["de"]), "tune": False}
    build_search(pages, pages / "run", **options)
    assert sorted(parsed) == sorted(pages.glob("*.md"))
    capsys.readouterr()
    (pages / "day.txt").write_text("One day.")
    bundle = build_search(pages, pages / "run", **options)
    assert redone(capsys.readouterr().err) == ["documents", "index", "sources", "bundle"]
    assert ids(Retriever(bundle).answer("Tag")) == ["day.txt"]


def test_tuning_improves_the_same_run_and_each_language_learns_its_own(tmp_path, write):
    """The judgements are German. The clicks are in three languages, and mostly do not say which."""
    shop, run = shutil.copytree(SAMPLE / "collection", tmp_path / "shop"), tmp_path / "run"
    french = write("fr.tsv", "source\ttarget", *FRENCH.replace(" ", "\t").split(","))
    words = [pair.split() for pair in FRENCH.split(",")]
    rows = [
        f"{thing} {metal} {size}\t{a}-{b}-{c}\t"
        for thing, a in words[:2]
        for metal, b in words[2:5]
        for size, c in words[5:]
    ]
    rows += ["small steel nut\tnut-steel-small\t", "Bolzen 7\tnut-steel-small\tfr"]
    rows += ["pince\tsold-out\t"]
    clicks = write("clicks.tsv", "query\tdocument\tlang", *rows, "Stahlzange\tnut-steel-large\tde")
    arguments = ["clir", shop, run, "--query-lang", "de", "--query-lang", "fr", "--clicks", clicks]
    arguments += ["--dictionary", f"de={SAMPLE / 'dictionary.tsv'}", f"--dictionary=fr={french}"]
    arguments += ["--loss", "listwise", "--no-grow", "--epochs", 2]
    assert recipe(*arguments, "--no-tune").returncode == 0
    untuned = Retriever(run / "bundle")
    done = recipe(*arguments)
    assert done.returncode == 0, done.stderr
    assert not {"documents", "index", "de-dictionary", "fr-sources"} & set(redone(done.stderr))

    def learned(code):
        return "".join(path.read_text() for path in (run / code / "data").glob("*.source"))

    assert len(learned("fr").splitlines()) == 13 and "Bolzen 7" in learned("fr")
    assert "Stahlzange" in learned("de") and not re.search("pince|steel|Bolzen 7", learned("de"))
    tuned = Retriever(run / "bundle")
    assert tuned.weighted_words("Mutter Stahl") != untuned.weighted_words("Mutter Stahl")
    assert ids(tuned.answer("petit écrou acier"))[0] == "nut-steel-small"
    mlcl("clir", "bundle", run / "de", "--out", tmp_path / "de")
    assert Retriever(tmp_path / "de").search("Mutter Stahl") == tuned.search("Mutter Stahl")
    assert redone(recipe(*arguments).stderr) == []


def test_no_tune_spares_a_tuned_bundle(pages, tmp_path):
    options = {"dictionaries": write_dictionaries(tmp_path, ["de"]), "tune": False}
    bundle = build_search(pages, tmp_path / "run", **options)
    shutil.unpack_archive(Path(__file__).parents[1] / "workflows/clir/bundle-1.zip", tmp_path)
    shutil.rmtree(bundle)
    (tmp_path / "embedded").rename(bundle)
    with pytest.raises(InputError, match="bundle is tuned"):
        build_search(pages, tmp_path / "run", **options)
    assert Retriever(bundle).document("nut")["title"] == "Nut"
    bundle.rename(tmp_path / "tuned")
    assert ids(Retriever(build_search(pages, tmp_path / "run", **options)).answer("Katze"))


def test_one_language_leaves_out_the_clicks_of_others(write):
    corpus = write("corpus.jsonl", *map(json.dumps, DOCUMENTS))
    rows = ["query\tdocument\tlang", "Gift\tgift\ten", "Katze\tcat\tde-AT", "Karte\tcard\t"]
    gathered = gather(corpus, clicks=write("clicks.tsv", *rows), lang="de")
    assert sorted(gathered.texts.values()) == ["Karte", "Katze"]


def test_sources_are_sorted_by_their_codes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("it=x").touch()
    options = "--parallel de=a b --dictionary fra=/c --memory it=x --glossary g --glossary fr=h"
    de, fr = parse("clir", ["d", "run", *options.split()])[0].languages()
    assert (de.parallel, de.dictionary, de.glossary) == (((Path("a"), Path("b")),), (), Path("g"))
    assert (fr.code, fr.dictionary, fr.glossary) == ("fr", (Path("/c"),), Path("h"))
    assert de.memory == fr.memory == (Path("it=x"),)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--query-lang de --query-lang fr --dictionary a", "as in --dictionary de=PATH"),
        ("--query-lang de --dictionary fr=a", "Add --query-lang fr"),
        ("--query-lang de --query-lang fr --dictionary de=a --no-tune", "--dictionary fr=FILE"),
        ("--candidates a --no-tune", "takes neither"),
        ("--parallel de=a b --parallel fr=a b --no-mix", "needs a mixture"),
        ("--glossary a --glossary b", "given twice"),
    ],
)
def test_options_that_do_not_fit(options, message):
    with pytest.raises(InputError, match=message):
        parse("clir", ["d", "run", *options.split()])[0].check()


def test_build_search_takes_what_programs_have(tmp_path, write):
    documents = [{"id": np.int64(1), "text": "pliers", "day": datetime.date(2025, 1, 2)}]
    documents += [{"id": 2, "text": "tongs", "e": np.ones(64)}]
    options = {"parallel": (SAMPLE / "parallel.de", str(SAMPLE / "parallel.en")), "tune": False}
    options |= {"glossary": write("g.tsv", "source\ttarget", "Zange\tpliers"), "query_langs": "de"}
    retriever = Retriever(build_search(iter(documents), str(tmp_path / "run"), **options))
    assert ids(retriever.answer("Zange")) == ["1"]
    assert [retriever.document(key)["fields"] for key in "12"] == [{"day": "2025-01-02"}, {}]
    for day in (documents[0]["day"], np.array(["2025-01-02", "soon"])):
        assert ids(retriever.answer("Zange", filter={"day": day})) == ["1"]
    with pytest.raises(InputError, match="a filter is a dictionary"):
        retriever.search("Zange", filter="day=2025-01-02")
    for bad, message in ((["text"], r"documents\[0\] is a str"), ([{"id": 1}], "no 'text'")):
        with pytest.raises(InputError, match=message):
            build_search(bad, tmp_path / "run", **options)
    assert ids(Retriever(tmp_path / "run/bundle").answer("Zange")) == ["1"]


@pytest.mark.parametrize("option", ["log", "clicks", "glossary", "dictionaries"])
def test_an_option_s_file_never_becomes_a_page(pages, tmp_path, write, option):
    options = {"dictionaries": write_dictionaries(tmp_path, ["de"]), "tune": False}
    options[option] = {"de": write("pages/private.txt", "Gift\tgift")}
    with pytest.raises(InputError, match=r"private\.txt is an option's file"):
        build_search(pages, tmp_path / "run", **options)
