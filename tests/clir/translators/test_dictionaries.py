"""Each format, on model-written lines in the shape of the real ones."""

import gzip

import pytest

from mlcl_plugins.clir.translators.dictionaries import read_dictionary
from mlcl_plugins.files.errors import InputError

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
