"""The Kyoto converter, on ten model-written articles."""

import json
import sys

import kyoto


def test_queries_documents_grades_and_parallel_text(write, tmp_path, monkeypatch, capsys):
    for n in range(10):
        mention = {4: "第6寺と第7寺", 6: "第4寺"}.get(n, "庭")
        sentences = [
            (f"第{n}寺（だい（じ））は、京都市にある古い寺院である。", "Opening."),
            (f"{mention}がある。", f"Body {n}."),
        ]
        body = "".join(f"<sen><j>{j}</j><e>draft</e><e>{e}</e></sen>" for j, e in sentences)
        write(
            f"source/BLD/BLD0000{n}.xml", f"<art><tit><j>第{n}寺</j></tit><par>{body}</par></art>"
        )
    write("source/BLD/BLD00010.xml", "<art>&</art>")
    out = tmp_path / "out"
    monkeypatch.setattr(sys, "argv", ["", "--source", str(tmp_path / "source"), "--out", str(out)])
    kyoto.main()

    def lines(name):
        return (out / name).read_text(encoding="utf-8").splitlines()

    assert "BLD00010 is ill-formed" in capsys.readouterr().err
    assert [json.loads(line)["text"] for line in lines("corpus.jsonl")][4] == "Body 4."
    queries = [json.loads(line) for line in lines("queries.jsonl")]
    assert queries[0] == {"_id": "qBLD00003", "text": "は、京都市にある古い寺院である。"}
    assert lines("parallel.en") == [text for n in range(3) for text in ("Opening.", f"Body {n}.")]
    assert lines("qrels/test.tsv")[1:] == [
        "qBLD00004\tBLD00004\t2",
        "qBLD00004\tBLD00006\t1",
        "qBLD00005\tBLD00005\t2",
    ]
