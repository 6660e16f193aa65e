"""Queries as people type them. All entries and texts are model-written."""

import json
import shutil
from pathlib import Path

import pytest
from commands import mlcl
from serving_fixtures import untuned_bundle

from mlcl_plugins.api import Retriever

DOCUMENTS = {
    "password": "Reset your password",
    "mkdir": "mkdir makes a directory",
    "zurich": "Our office in Zürich",
    "wi-fi": "Wi-Fi at home",
    "wifi": "WiFi at work",
    "utf-8": "Text in utf-8",
    "utf8": "Text in utf8",
    "ligature": "A manœuvre with Zorvex™",
    "plain": "A manoeuvre with Zorvex",
    "c": "A course in C",
    "c++": "A course in C++",
    "c#": "A course in C#",
    "dotnet": "A course in .NET",
    "net": "A course with a net",
    "1000": "A heater of 1,000 watts",
    "2000": "A heater of 2000 watts",
    "2.5": "A cable of 2.5 metres",
    "5.2": "A cable of 5.2 metres",
    "will": "How to write a will",
    "error": "Error: no such file, or page not found",
    "notes": "Search your notes when in need",
    "man": "A man and a shaft",
    "skirt": "An Adidas skirt",
    "way": "The way to create memory and obtain goods",
    "cpu": "The processor has a vector unit",
    "school": "A teacher, long ago",
    "april": "In April, POLLERR is set by the server",
}
GERMAN = [
    *("Passwort\tpassword", "Verzeichnis\tdirectory", "Kurs\tcourse", "Watt\twatt", "Weg\tway"),
    *("Testament\twill", "Not\tneed", "Noten\tnotes", "suchen\tsearch", "Mann\tman"),
    *("Schaft\tshaft", "Rock\tskirt", "Fehler\terror", "Seite\tpage", "Waren\tgoods"),
]


def made(root, entries, language):
    (root / "collection/qrels").mkdir(parents=True)
    rows = (json.dumps({"_id": key, "text": text}) for key, text in DOCUMENTS.items())
    (root / "collection/corpus.jsonl").write_text("\n".join(rows))
    (root / "collection/queries.tsv").write_text("train\tfile\ndev\tpage\ntest\terror\n")
    for split in ("train", "dev", "test"):
        (root / f"collection/qrels/{split}.tsv").write_text(f"{split} 0 error 1\n")
    (root / "d.tsv").write_text("\n".join(entries), "utf-8")
    return untuned_bundle(
        root / "collection", root, "--dictionary", root / "d.tsv", language=language
    )


@pytest.fixture(scope="module")
def german(tmp_path_factory):
    return made(tmp_path_factory.mktemp("german"), GERMAN, "de")


def hits(retriever, query):
    return [key for key, _ in retriever.search(query)]


def corrections(retriever, query):
    return {each["typed"]: each["word"] for each in retriever.answer(query)["corrections"]}


BEST = {
    "Passwrot": "password",
    "mkdri": "mkdir",
    "Zuerich": "zurich",
    "C Kurs": "c",
    "C++ Kurs": "c++",
    "c# kurs": "c#",
    ".NET Kurs": "dotnet",
    "net Kurs": "net",
    "2.000 Watt": "2000",
    "1000 Watt": "1000",
    "2,5 m": "2.5",
    "Testament": "will",
    "how to write a will": "will",
    "Weg": "way",
    "die Waren": "way",
}
BOTH = {
    **dict.fromkeys(["Wi-Fi", "WiFi"], ("wi-fi", "wifi")),
    **dict.fromkeys(["utf-8", "utf8"], ("utf-8", "utf8")),
    **dict.fromkeys(["manœuvre", "manoeuvre", "Zorvex™", "Zorvex"], ("ligature", "plain")),
}


def check_hits(retriever):
    assert {query: hits(retriever, query)[0] for query in BEST} == BEST
    assert {query: tuple(sorted(hits(retriever, query))) for query in BOTH} == BOTH


def test_what_was_meant_is_found(german):
    check_hits(Retriever(german))


def test_a_number_tells_the_language_where_the_words_do_not(german):
    assert list(map(Retriever(german).language, ["2.000 Watt", "2,000 Watt"])) == ["de", "en"]


def test_an_engine_finds_the_same(german, opensearch):
    mapping = mlcl("clir", "export", german, "--format", "opensearch-mapping", "--field", "text")
    documents = [{"_id": key, "text": text} for key, text in DOCUMENTS.items()]
    index = opensearch.make_index(json.loads(mapping.stdout), documents)
    check_hits(Retriever(german, engine=opensearch.url, index=index))


def test_each_kind_of_slip_is_corrected_and_announced(german):
    retriever = Retriever(german)
    for typed in ("passwrot", "paswort", "passwoort", "passwprt", "asswort"):
        assert corrections(retriever, f"{typed} 7") == {typed: "passwort"}
    assert corrections(retriever, "Fehlerverzeichinsseite") == {
        "fehlerverzeichinsseite": "fehlerverzeichnisseite"
    }
    answer = retriever.answer("Passwrot")
    assert (answer["query"], answer["untranslated"]) == ("Passwrot", [])
    assert list(retriever.weighted_words("Passwrot")) == ["password", "passwrot"]
    printed = mlcl("clir", "search", german, "--query", "Passwrot").stdout
    assert printed.startswith("Searched for passwort instead of passwrot.")


def test_what_is_never_corrected(german, write):
    retriever = Retriever(german, glossary=write("g.tsv", "Paswort\tcable"))
    # The documents have password, one letter from an entry. Kurt is short enough to be a name.
    for query in (*DOCUMENTS.values(), '"Passwrot"', "Kurt", "Paswort", "utf9", "Fehlerseite"):
        assert not corrections(retriever, query)


def test_a_pin_reaches_a_corrected_word_and_not_a_quoted_one(german, write):
    retriever = Retriever(german, glossary=write("g.tsv", "Passwort\tskirt"))
    assert hits(retriever, "Passwrot") == ["skirt"]
    assert hits(retriever, '"Passwort" Mann') == ["man"]


def test_english_and_quotations_stay_as_they_are(german):
    words = Retriever(german).weighted_words
    assert words("not found").keys() == {"not", "found"}
    assert words("Fehler page not found").keys() == {"error", "page", "not", "found"}
    assert words('Seite "no such file"').keys() == {"page", "no", "file"}
    assert words("„not“").keys() == {"not"} and words('"Rock"').keys() == {"rock"}
    assert "skirt" in words("„Rock“") and "skirt" in words("Adidas Rock")
    assert "need" in words("Mann in Not") and "man" in words('24" Mann 27"')
    assert words('"Rock. Mann"').keys() == {"rock", "mann"}


def test_a_quoted_stop_word_needs_no_translation(german):
    assert Retriever(german).untranslated('"no such file" "Zebra"') == ["zebra"]


def test_a_word_in_another_alphabet_is_no_slip_for_its_transliteration(tmp_path):
    assert not corrections(Retriever(made(tmp_path, ["файл\tfile"], "ru")), "кабли манс")


def test_a_guessed_part_counts_for_less_than_an_entry(german):
    words = Retriever(german).weighted_words
    assert 0.5 < words("Mannschaft")["shaft"] / words("Mann Schaft")["shaft"] < 0.9


def test_missing_accents_and_an_irregular_verb(tmp_path):
    retriever = Retriever(
        made(tmp_path, ["créer\tcreate", "mémoire\tmemory", "obtenir\tobtain"], "fr")
    )
    expected = {"creer": "créer", "memoire": "mémoire", "obtient": "obtenir"}
    assert corrections(retriever, "creer memoire obtient") == expected


def test_a_cognate_is_translated_and_not_corrected(tmp_path):
    entries = ["professeur\tteacher", "lecteur\tpage", "fichier\tfile", "il y a\tago"]
    retriever = Retriever(made(tmp_path, [*entries, "ferme\tgoods", "tuer\tman"], "fr"))
    for word in ("processeurs", "vecteur"):
        assert hits(retriever, word) == ["cpu"] and not corrections(retriever, word)
    assert corrections(retriever, "profeseur") == {"profeseur": "professeur"}
    assert retriever.weighted_words("le fichier a").keys() == {"file"}
    assert not corrections(retriever, "fermeture")  # French has no ferme-tuer


def test_a_correction_must_lead_to_a_document(tmp_path):
    retriever = Retriever(made(tmp_path, ["Traktor\ttractor", "Passwort\tpassword"], "de"))
    assert corrections(retriever, "Trakotr Passwrot") == {"passwrot": "passwort"}


def test_a_listed_word_is_not_also_split_from_its_ending(german):
    shown = Retriever(german).answer("Noten")["terms"]
    assert {each["source"] for each in shown} == {"noten"}


def test_one_letter_of_an_idiom_is_no_entry(tmp_path):
    assert "ago" not in Retriever(made(tmp_path, ["das A\tago"], "de")).weighted_words("a Kurs")


def test_a_slip_in_katakana_is_corrected(tmp_path):
    entries = ["パスワード\tpassword", "ディレクトリ\tdirectory", "ページ\tpage", "エラー\terror"]
    retriever = Retriever(made(tmp_path, entries, "ja"))
    assert corrections(retriever, "ディレトクリの作成") == {"ディレトクリ": "ディレクトリ"}
    assert hits(retriever, "スパワード") == ["password"]
    assert not corrections(retriever, "エラーページのディレクトリー")


def test_an_alphabets_loan_must_be_spelt_much_alike(tmp_path):
    retriever = Retriever(made(tmp_path, ["файл\tfile"], "ru"))
    assert retriever.untranslated("пароль сервер") == ["пароль"]


def test_a_bundle_of_text_version_3_still_answers(tmp_path):
    """Never regenerate the archive."""
    shutil.unpack_archive(Path(__file__).with_name("text-version-3.zip"), tmp_path)
    check_hits(Retriever(tmp_path))
