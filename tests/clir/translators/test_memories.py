"""Translation memories, on model-written files in the real formats."""

import gzip
import json

import polib
import pytest
from commands import mlcl

from mlcl_plugins.clir.translators.memories import read_memory
from mlcl_plugins.clir.translators.memories.messages import plain_pair
from mlcl_plugins.files.errors import InputError

TMX = """<?xml version="1.0" encoding="{}"?>
<!DOCTYPE tmx SYSTEM "tmx14.dtd">
<tmx version="1.4"><header srclang="en-US"/><body>
<tu><tuv xml:lang="EN-US"><seg>Open <bpt i="1">{{\\b </bpt><hi>the</hi><ept i="1">}}</ept> valve</seg></tuv>
<tuv xml:lang="de"><seg>Ventil öffnen</seg></tuv><tuv lang="fr-CA"><seg>Ouvrir la vanne</seg></tuv></tu>
<tu><tuv xml:lang="en"><seg>Pump</seg></tuv><tuv xml:lang="de"><seg>Pumpe</seg></tuv></tu>
</body></tmx>"""  # noqa: E501
DEEP = TMX.format("UTF-8").replace("Pumpe", "<hi>" * 3000 + "Pumpe" + "</hi>" * 3000)
XLIFF_1 = """<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">
<file source-language="fr" target-language="en"><body><group>
<trans-unit><source>Ouvrir <g id="1">la</g><x id="2"/>vanne</source><target>Open the valve</target>
<alt-trans><target>Shut it</target></alt-trans></trans-unit></group>
<trans-unit><source>Pompe</source><target state="needs-review-translation">Pomp</target></trans-unit>
<trans-unit><source>Tuyau</source><target state-qualifier="fuzzy-match">House</target></trans-unit>
<trans-unit><source>Robinet</source></trans-unit></body></file>
<file source-language="de" target-language="en"><body>
<trans-unit><source>Pumpe</source><target>Pump</target></trans-unit></body></file></xliff>"""  # noqa: E501
XLIFF_2 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="fr"><file>
<unit><segment state="final"><source>Open <pc id="1">the</pc> valve<ph id="2"/></source>
<target>Ouvrir la vanne</target></segment>
<segment state="initial"><source>Pump</source><target>Pomp</target></segment></unit>
<unit translate="no"><segment><source>Tap</source><target>Taper</target></segment></unit>
</file></xliff>"""
PO = r"""msgid ""
msgstr "Language: {}\nContent-Type: text/plain; charset={}\n"

msgctxt "menu"
msgid "_Open the valve %s"
msgstr "Ou_vrir la "
"vanne %s"

#, fuzzy
msgid "Pump"
msgstr "Pâte"

msgid "Tap"
msgstr ""

msgid "Linux"
msgstr "Linux"

#~ msgid "Hose"
#~ msgstr "Tuyau"
"""
FRENCH = PO.format("fr_FR", "UTF-8")


def compiled(catalogue: str) -> bytes:
    return polib.pofile(catalogue).to_binary()


FILES = {
    "a.tmx": TMX.format("UTF-8").encode(),
    "wide.TMX": TMX.format("UTF-16").encode("utf-16"),
    "a.tmx.gz": gzip.compress(TMX.format("UTF-8").encode()),
    "one.xlf": XLIFF_1.encode(),
    "two.xliff": XLIFF_2.encode(),
    "app.po": FRENCH.encode(),
    "windows.po": FRENCH.replace("\n", "\r\n").encode("utf-8-sig"),
    "latin.po": PO.format("fr", "ISO-8859-1").encode("latin-1"),
    "unnamed.po": PO.format("", "CHARSET").encode(),
    "app.mo": compiled(FRENCH),
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_its_finished_pairs_in_either_direction(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    assert read_memory(tmp_path / name, "fr", "en") == [("Ouvrir la vanne", "Open the valve")]
    assert read_memory(tmp_path / name, "en", "fr") == [("Open the valve", "Ouvrir la vanne")]


def test_plurals_and_a_catalogue_into_english(write):
    header = 'msgid ""', r'msgstr "Language: en\n"'
    entry = (
        'msgid "%d Hahn"',
        'msgid_plural "%d Hähne"',
        'msgstr[0] "%d tap"',
        'msgstr[1] "%d taps"',
    )
    path = write("app.po", *header, "", *entry)
    assert read_memory(path, "de", "en") == [("Hahn", "tap"), ("Hähne", "taps")]


def test_of_a_folder_only_the_queries_language_counts(tmp_path):
    other = PO.format("", "UTF-8").replace("vanne", "valvola").encode()
    for name, content in {
        "fr/LC_MESSAGES/git.mo": compiled(PO.format("", "UTF-8")),
        "fr_CA/LC_MESSAGES/git.mo": compiled(FRENCH),
        "de/LC_MESSAGES/git.mo": b"damaged, and never opened",
        "po/it.po": other,
        "it/app.po": other,
        ".git/fr.po": other,
        "README": b"no memory",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    assert read_memory(tmp_path, "fr", "en") == [("Ouvrir la vanne", "Open the valve")]


@pytest.mark.parametrize(
    ("message", "plain"),
    [
        ("Copy %1$s to %-10.*s (%lu%%) %(name)s %<PRIu64> %1 %@", "Copy to ( )"),
        ("Hello {name} {0} {} {{ user.name }} ${home} $USER %{n} {size:.1f}", "Hello"),
        ("100% sure", "100% sure"),
        ("{n, plural, one {# file} other {# files}}", "# file} # files}}"),
        ('<b>Save</b><br>the <a href="x">file</a> &amp; quit', "Save the file & quit"),
        ("git add <fichier>", "git add <fichier>"),
        ("Save &As", "Save As"),
        ("E~xit", "Exit"),
        ("ファイル(_F)", "ファイル"),
        ("Set max_size", "Set max_size"),
        ("R&D", "R&D"),
        ("%s: %d\n", ""),
    ],
)
def test_a_message_loses_its_code(message, plain):
    assert plain_pair(message, "max_size")[0] == plain


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tmx", TMX.format("UTF-8").replace("</tu>", "", 1), r"a.tmx:7: the XML is ill-formed"),
        ("a.tmx", TMX.format("Shift_JIS"), "Save the file as UTF-8"),
        pytest.param("a.tmx", DEEP, "a.tmx: its elements are nested more than 200", id="deep"),
        ("a.po", FRENCH + "stray", r"a.po: Syntax error .*line 21"),
        ("a.mo", "text", "a.mo is a damaged MO file"),
        ("a.csv", "a,b", "a.csv is no translation memory"),
        ("a.xlf", XLIFF_2, "no finished translation between es and en. It has en, fr"),
    ],
)
def test_faults_name_the_file_and_the_cause(write, name, content, message):
    with pytest.raises(InputError, match=message):
        read_memory(write(name, content), "es", "en")


def test_a_memory_alone_translates_queries(write, tmp_path):
    pairs = {
        "open valve": "ouvrir vanne",
        "shut valve": "fermer vanne",
        "shut tap": "fermer robinet",
    }
    memory = write("fr.po", *(f'msgid "{en}"\nmsgstr "{fr}"\n' for en, fr in pairs.items()))
    write("corpus.tsv", "id\ttext", "1\tOpen the valve.", "2\tShut the tap.")
    write("queries.tsv", "id\ttext", *(f"{n}\tvannes {n}" for n in range(5)))
    write("qrels.tsv", *(f"{n} 0 1 1" for n in range(5)))
    queries, out = tmp_path / "q", tmp_path / "out"
    mlcl("clir", "queries", tmp_path, "--out", queries)
    mlcl("clir", "lattices", queries, "--memory", memory, "--query-lang", "fr", "--out", out)
    shown = mlcl("clir", "inspect", out / "test.candidates", "--weights", out / "weights", "--json")
    assert "valve" in json.loads(shown.stdout)["translation"]
