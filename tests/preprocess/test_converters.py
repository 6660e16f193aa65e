import json
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

import dbdc3
import kdconv
import self_dialogue
import topical_chat

from mlcl_plugins.dialog.data.pairs import open_pairs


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


def test_self_dialogue_leaves_out_rejected_work(tmp_path):
    (tmp_path / "blocked_workers.txt").write_text("w3\n")
    (tmp_path / "corpus" / "music").mkdir(parents=True)
    (tmp_path / "corpus" / "music" / "batch.csv").write_text(
        "AssignmentId,WorkerId,Answer.sentence1,Answer.sentence3,Answer.sentence2,Reject\n"
        'a,w1,one,"three, 3",{},\nb,w2,x,y,z,spam\nc,w3,x,y,z,\n'
    )
    assert list(self_dialogue.read(tmp_path)) == [("one", "three, 3", "", "a")]


def test_chitchat_gives_a_table_of_the_size_asked_for(tmp_path):
    script = Path(__file__).parents[2] / "preprocess" / "chitchat.py"
    options = ["--max-words", "5", "--max-pairs", "300", "--out", tmp_path / "t"]
    subprocess.run([sys.executable, script, *options], check=True)
    rows = [row.cells for row in open_pairs(tmp_path / "t")]
    assert len(rows) == 300
    assert all(1 <= len(row["response"].split()) <= 5 and row["dialogue"] for row in rows)
