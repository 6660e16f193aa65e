"""Each format, on model-written lines in the shape of the real ones."""

import gzip

import pytest

from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.search.indexing import build_index
from mlcl_plugins.clir.translators.dictionaries import read_dictionary
from mlcl_plugins.clir.translators.dictionaries.direction import oriented_entries
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.text.analyser import Analyser

DING = """# Version :: 1
Ventil {n} [techn.] | Ventile {pl} | Ist es zu? :: valve; vent (a (gas) tank) | valves | Shut?
etw. messen {vt} | er/sie misst :: to measure sth. {measured} | he/she measures
Umdrehung {f} /U/ :: revolution /rev./
"""
EDICT = """　？？？ /EDICT, a header/
弁 [べん] /(n) (1) valve/(n) (2) petal (of a flower)/(P)/
殆ど;殆んど(io) [ほとんど(P)] /(adv) (uk) almost/EntL1X/
ポンプ /(n) pump/
"""
CEDICT = """# CC-CEDICT
閥門 阀门 [fa2 men2] /valve (mechanical)/CL:個|个[ge4]/
量 量 [liang2] /to measure; to gauge/see also 測量|测量[ce4 liang2]/
"""
DICTD = """00-database-short
German - English FreeDict Dictionary

Ventil /fɛnˈtiːl/ <neut, n, sg>
 [techn.] valve <n>, vent <n>
         Note: of a tank
      "das Ventil öffnen"  - open the valve
 see: {Ventile}

Hahn /haːn/ <n>
1. rooster
ein Vogel
2. tap
"""
TEI = """<?xml version="1.0"?>
<TEI xmlns="http://www.tei-c.org/ns/1.0"><text><body><entry><form><orth>Ventil</orth></form>
<sense><cit type="trans"><quote>valve</quote></cit>
<cit type="example"><quote>Ventil auf</quote><cit type="trans"><quote>open it</quote></cit></cit>
</sense></entry></body></text></TEI>
"""
FROM_EDICT = "弁=valve 弁=petal 殆ど=almost 殆んど=almost ほとんど=almost ポンプ=pump"


@pytest.mark.parametrize(
    ("name", "content", "pairs"),
    [
        (
            "de-en",
            DING.encode(),
            "Ventil=valve Ventil=vent Ventile=valves messen=measure misst=measures "
            "Umdrehung=revolution",
        ),
        ("edict", EDICT.encode("euc-jp"), FROM_EDICT),
        ("edict2u", EDICT.encode(), FROM_EDICT),
        (
            "c.gz",
            gzip.compress(CEDICT.encode(), mtime=0),
            "阀门=valve 閥門=valve 量=measure 量=gauge",
        ),
        (
            "a.dict.dz",
            gzip.compress(DICTD.encode(), mtime=0),
            "Ventil=valve Ventil=vent Hahn=rooster Hahn=tap",
        ),
        ("a.tei", TEI.encode(), "Ventil=valve"),
        ("a.tsv", b"Ventil\tvalve\nHahn (m)\ttap; cock\n", "Ventil=valve Hahn=tap Hahn=cock"),
        ("a.csv", b"Target;Source;Weight\r\nvalve;Ventil;0,5\r\nx;y;0\r\n", "Ventil=valve"),
    ],
)
def test_the_entries_of_each_format(tmp_path, name, content, pairs):
    (tmp_path / name).write_bytes(content)
    found = [f"{entry.source}={entry.target}" for entry in read_dictionary(tmp_path / name)]
    assert found == pairs.split()


def test_first_and_common_translations_weigh_more(write):
    weights = {entry.target: entry.weight for entry in read_dictionary(write("edict", EDICT))}
    assert weights["valve"] > weights["petal"] > weights["pump"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (DING + "Pumpe pump", ":5: 'Pumpe pump' is no entry"),
        (DING + "Pumpe | Pumpen :: pump", ":5: 2 form(s) stand before the :: and 1 after"),
        (EDICT + "ポンプ pump", ":5: 'ポンプ pump' is no entry"),
        (CEDICT + "泵 /pump/", ":4: '泵 /pump/' is no entry"),
        (TEI.replace("</sense>", ""), ":5: the XML is ill-formed"),
        ("source\ttarget\na\tb\nc\t", ":3: the target is empty"),
        ("a\tb\t1\nc\td\tmany", ":2: the weight 'many' is not a finite number"),
        ("a\tb\t1\nc\td\t-1", ":2: the weight -1 is negative"),
        ("source\ttarget\na\tb\nc", ":3: "),
        ("# Version :: 1", ""),
    ],
)
def test_a_malformed_row_gets_its_line_and_cause(write, content, message):
    path = write("dictionary", content)
    with pytest.raises(InputError) as error:
        list(read_dictionary(path))
    assert f"{path}{message}" in str(error.value)


PREFACE = """00-database-dictfmt-1.13.0
Some FreeDict Dictionary
Maintainer: Nobody <nobody@example.org>
Changelog:
 * 0.1 first words
Some FreeDict Dictionary ver. 0.1
http://example.org/
"""
LAYOUTS = {
    "a translation on the line of a note": (
        """ [ichi1]  [nf07]  猫 /(en)tʃaɪ(ja)letə/,  () ネコ /neko/
1. (noun (common) (futsuumeishi))
 (intransitive verb)
cat (esp. a small one)
2. {猫車}
         Note: word usually written using kana alone
         Note: abbreviationbarrow
栓 /sen/
(noun (common) (futsuumeishi))
         Note: obscure term [Kansai-ben] to plug
弁 /ben/
{バルブ・1}valve
""",
        "猫=cat 猫=barrow ネコ=cat ネコ=barrow 栓=plug 弁=valve",
    ),
    "definitions, several sounds and marks of stress": (
        """tap //tæp// /[tʰæp]/ <n>
кра\u0301н 2.
a valve on a pipe
 3.
a spout
ion /a<sup>j</sup>on/ <n>
1. йон
a charged atom
2. частица
""",
        "tap=кран ion=йон ion=частица",
    ),
    "no sounds": (
        "pump <n>\npumpa\n\nvalve\n [tech] ventil (parní)\n   Note: old\ntap\nkohoutek\n",
        "pump=pumpa valve=ventil tap=kohoutek",
    ),
    "word classes, idioms and phrasal verbs": (
        """tap /tæp/
I.  <N> 1.  kran
 2.  on tap (:on :tap)
 - z beczki
II.  <V Phras>tap in  1.  wbijać
 2.  wpisywać
III.  <V>  [palcem]  stukać (on - w)
pump
  pompa
""",
        "tap=kran tap=stukać pump=pompa",
    ),
    "an entry without a translation, an abbreviation, and idioms after a full stop": (
        """hose /houz/

Druck /drʊk/ <masc>
pressure <n>press.,  /prɛs/
valve /vælv/
1. vana, supap. safety valve emniyet supabı.
mabomba /mabomba/ <n>

 Plural of {bomba}: pipe
""",
        "Druck=pressure valve=vana valve=supap mabomba=pipe",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layouts_of_freedict(write, layout):
    body, pairs = LAYOUTS[layout]
    entries = read_dictionary(write("some.dict", PREFACE + body))
    assert [f"{entry.source}={entry.target}" for entry in entries] == pairs.split()


@pytest.fixture
def index(write, tmp_path):
    corpus = write("corpus.tsv", "id\ttext", "1\tA valve for the pump.", "2\tTaps and a bank.")
    build_index(corpus, tmp_path / "index", Analyser("en").with_usual_stopwords())
    return Index(tmp_path / "index")


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(
    ("language", "pairs"),
    [
        ("de", "Ventil=valve Hahn=tap Bank=bench Verdichter=pumps Zange=pliers Rohr=pipe"),
        ("und", "Ventil=valve Hahn=tap"),
        ("ru", "шланг=hose"),
        ("ja", "ホース=hose CD=CD"),
        ("sr", "ventil=valve pumpa=pump"),
    ],
)
def test_a_table_is_read_in_the_direction_of_the_search(write, index, language, pairs, turned):
    rows = ["\t".join(pair.split("=")[:: -1 if turned else 1]) for pair in pairs.split()]
    entries = oriented_entries(write("terms.tsv", *rows), language, index)
    assert [f"{entry.source}={entry.target}" for entry in entries] == pairs.split()


def test_freedict_is_turned_round_by_its_name(write, index, capsys):
    path = write("freedict-eng-fra.dict", PREFACE + "hose /houz/\ntuyau\n")
    assert list(oriented_entries(path, "fr", index)) == [("tuyau", "hose", 1)]
    assert "the other way round" in capsys.readouterr().err


FRENCH = "avec dans elle leur mais même nous pour sur une vous notre votre ces aux que qui"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("freedict-fra-eng.dict", PREFACE + "tuyau /tyijo/\nhose\n"),
        ("edict", EDICT),
        ("terms.tsv", "Schlauch\tшланг"),
        ("terms.tsv", "\n".join(f"{word}\tgloss" for word in FRENCH.split())),
    ],
)
def test_a_dictionary_of_other_languages_is_refused(write, index, name, content):
    with pytest.raises(InputError, match=f"{name} is no dictionary between de and en"):
        oriented_entries(write(name, content), "de", index)


@pytest.mark.parametrize("header", ["en,de,fr", "English,German,note", "ENGLISCH,Deutsch,"])
def test_a_header_may_name_the_languages(write, index, header):
    path = write("terms.csv", header, "gizmo,Dings,", "German,Deutsch,")
    entries = oriented_entries(path, "de", index)
    assert [entry[:2] for entry in entries] == [("Dings", "gizmo"), ("Deutsch", "German")]
