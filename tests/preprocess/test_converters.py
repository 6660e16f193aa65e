import csv
import gzip
import itertools
import json
import random
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

import dbdc3
import kdconv
import news
import self_dialogue
import topical_chat
import vectors

from mlcl_plugins.dialog.data.pairs import open_pairs
from mlcl_plugins.files.reading import read_lines


def test_topical_chat_has_the_known_ratings(shared):
    levels = Counter(pair.quality for pair in topical_chat.read(shared / "data" / "topical-chat"))
    assert [levels[f"L{n}"] for n in range(1, 6)] == [112, 368, 2552, 19271, 22009]


def test_the_other_corpora_have_their_known_sizes(shared):
    assert len(list(kdconv.read(shared / "data" / "kdconv"))) == 18158
    assert len(list(dbdc3.read(shared / "data" / "dbdc3"))) == 4124


def test_dbdc3_averages_the_votes_on_system_turns(tmp_path):
    votes = [{"breakdown": vote} for vote in "OOTX"]
    turns = [("U", "hi", []), ("S", "hello", votes), ("U", "bye", [])]
    chat = [dict(zip(("speaker", "utterance", "annotations"), t, strict=True)) for t in turns]
    (tmp_path / "data" / "dev").mkdir(parents=True)
    for part in ("CIC_json_data", "YI_json_data", "iris_100", "ticktock_100"):
        with zipfile.ZipFile(tmp_path / "data" / "dev" / f"{part}.zip", "w") as archive:
            archive.writestr("x/1.log.json", json.dumps({"dialogue-id": "d", "turns": chat}))
    assert list(dbdc3.read(tmp_path)) == [("hi", "hello", "3.500", "d")] * 4


def test_dbdc3_takes_the_revised_ratings_on_request(tmp_path):
    (tmp_path / "docs" / "data").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "docs" / "data" / "DBDC3.zip", "w") as archive:
        for folder, vote in {"dbdc3": "O", "dbdc3_revised": "X"}.items():
            turns = [
                {"speaker": "U", "utterance": "hi", "annotations": []},
                {"speaker": "S", "utterance": "cheese", "annotations": [{"breakdown": vote}]},
            ]
            chat = json.dumps({"dialogue-id": "d", "turns": turns})
            archive.writestr(f"DBDC3/{folder}/en/dev/YI_100/1.log.json", chat)
    assert list(dbdc3.read(tmp_path, revised=True)) == [("hi", "cheese", "1.000", "d")]


def test_self_dialogue_finds_the_published_dialogues_among_others(shared, tmp_path):
    published = list(self_dialogue.read(shared / "data" / "self-dialogue"))
    dialogues = [[f"extra {number}", "turn"] for number in range(30)]
    for _, same in itertools.groupby(published, lambda pair: pair.dialogue):
        pairs = list(same)
        dialogues.append([pairs[0].query, *(pair.response for pair in pairs)])
    random.Random(1).shuffle(dialogues)
    (tmp_path / "blocked_workers.txt").write_text("")
    (tmp_path / "corpus" / "all").mkdir(parents=True)
    with open(tmp_path / "corpus" / "all" / "batch.csv", "w", newline="") as batch:
        rows = csv.writer(batch)
        answers = [f"Answer.sentence{number}" for number in range(1, 21)]
        rows.writerow(["AssignmentId", "WorkerId", "Reject", *answers])
        rows.writerows([f"a{place}", "w", "", *turns] for place, turns in enumerate(dialogues))
    assert list(self_dialogue.read(tmp_path)) == published


def test_self_dialogue_leaves_out_rejected_work(tmp_path, capsys):
    (tmp_path / "blocked_workers.txt").write_text("w3\n")
    (tmp_path / "corpus" / "music").mkdir(parents=True)
    (tmp_path / "corpus" / "music" / "batch.csv").write_text(
        "AssignmentId,WorkerId,Answer.sentence1,Answer.sentence3,Answer.sentence2,Reject\n"
        'a,w1,one,"three, 3",{},\nb,w2,x,y,z,spam\nc,w3,x,y,z,\n'
    )
    assert list(self_dialogue.read(tmp_path)) == [("one", "three, 3", "", "1")]
    assert "draws another sample" in capsys.readouterr().err


def test_chitchat_gives_a_table_of_the_size_asked_for(tmp_path):
    script = Path(__file__).parents[2] / "preprocess" / "chitchat.py"
    options = ["--max-words", "5", "--max-pairs", "300", "--out", tmp_path / "t"]
    subprocess.run([sys.executable, script, *options], check=True)
    rows = [row.cells for row in open_pairs(tmp_path / "t")]
    assert len(rows) == 300
    assert all(1 <= len(row["response"].split()) <= 5 and row["dialogue"] for row in rows)


def test_a_converter_can_keep_the_start_of_each_dialogue(tmp_path):
    turns = {"1": "a b c d", "2": "e f", "3": "g h i"}
    chats = {
        name: {"messages": [[{"text": turn}] for turn in said.split()]}
        for name, said in turns.items()
    }
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / "dataset.json").write_text(json.dumps(chats))
    script = Path(__file__).parents[2] / "preprocess" / "chitchat.py"
    options = ["--source", tmp_path / "source", "--per-dialogue", "2", "--out", tmp_path / "t"]
    subprocess.run([sys.executable, script, *options], check=True)
    assert [row.cells["response"] for row in open_pairs(tmp_path / "t")] == list("bcfhi")


def test_the_news_text_is_the_benchmarks(shared, tmp_path):
    known = shared / "data" / "news-de-en"
    (tmp_path / "upstream" / "testsets").mkdir(parents=True)
    (tmp_path / "upstream" / "testsets" / "deu-eng").symlink_to(known)
    assert news.write_news(tmp_path / "upstream", tmp_path / "out") == 52108
    for path in known.glob("*.gz"):
        assert read_lines(tmp_path / "out" / path.name) == read_lines(path)


def test_vectors_are_written_for_the_commonest_words(tmp_path):
    words = vectors.by_frequency(["I don't.", "Tea, I do."], "en")
    assert words == ["i", ".", "don", "'t", "tea", ",", "do"]
    known = {"i": [0.126, -1], "tea": [2, 0], "do": [3, 3]}
    assert vectors.write_vectors(tmp_path / "v.vec.gz", known, limit=2) == 2
    written = gzip.decompress((tmp_path / "v.vec.gz").read_bytes())
    assert written == b"2 2\ni 0.13 -1.00\ntea 2.00 0.00\n"
