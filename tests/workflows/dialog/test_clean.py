"""The log is model-written. A stand-in scores each answer by the number in it, so that what
should be kept is known; the last test has the ready calibrator."""

import csv
import json
import re
import stat
from types import SimpleNamespace

import pyarrow
import pyarrow.parquet
import pytest
from commands import mlcl, mlcl_error

from mlcl_plugins.api import clean_log, clean_records
from mlcl_plugins.dialog.calibrator.function_judge import FunctionJudge
from mlcl_plugins.dialog.calibrator.judge import exchange_of
from mlcl_plugins.dialog.data.logs import ChatLog
from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.files.store import resuming
from mlcl_plugins.workflows.dialog.clean import passes

LOG = [
    ("Any tea?", "A pot, at 0.9", ""),
    ("Any jam?", "", "empty"),
    ("Where is the bank?", "Where is the bank", "echo"),
    ("Any milk?", "so good so good so good", "loop"),
    ("Any soup?", "I don't know.", "universal"),
    ("any TEA", "a pot at 0.9!", "duplicate"),
    ("Any rice?", "Trains, at 0.001", "unfit"),
    ("Any <b>figs</b>?", 'Two "big" ones, at 0.6', ""),
    ("Any plums?", "Some, at 0.7", ""),
]
REASONS = [reason for *_, reason in LOG if reason]


@pytest.fixture
def judge(monkeypatch):
    seen = SimpleNamespace(texts=[], limit=None, languages=None, meanwhile=lambda: None)

    def score(conversations):
        pairs = list(map(exchange_of, conversations))
        if seen.limit is not None and len(seen.texts) >= seen.limit:
            raise KeyboardInterrupt
        seen.meanwhile()
        seen.texts += pairs
        return [float(re.search(r"0\.\d+", pair[1])[0]) for pair in pairs]

    def opened(name):
        found = FunctionJudge(score)
        found.identity, found.languages = str(name), seen.languages
        return found

    monkeypatch.setattr("mlcl_plugins.workflows.dialog.clean.open_judge", opened)
    return seen


def write_log(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def records_of(path):
    return [json.loads(line) for line in read_lines(path)]


def save(path, records):
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(records, indent=1))
    elif path.suffix == ".csv":
        with open(path, "w", newline="") as file:
            csv.writer(file, delimiter=";").writerows([records[0], *map(dict.values, records)])
    else:
        write_log(path, records)
    return path


def load(path):
    if path.suffix == ".parquet":
        return pyarrow.parquet.read_table(path).to_pylist()
    if path.suffix == ".csv":
        return list(csv.DictReader(read_lines(path), delimiter=";"))
    return json.loads(path.read_text()) if path.suffix == ".json" else records_of(path)


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".csv", ".parquet"])
def test_records_keep_their_format_and_the_dropped_gain_a_reason(tmp_path, judge, suffix):
    records = [{"id": str(n), "prompt": q, "completion": r} for n, (q, r, _) in enumerate(LOG)]
    log = save(tmp_path / f"log{suffix}", records)
    kept, dropped = tmp_path / f"kept{suffix}", tmp_path / f"dropped{suffix}"
    printed = mlcl("dialog", "clean", log, "--out", kept, "--rejected", dropped).stderr
    fates = [(record, reason) for record, (*_, reason) in zip(records, LOG, strict=True)]
    assert load(kept) == [record for record, reason in fates if not reason]
    found = [{key: value for key, value in each.items() if value != ""} for each in load(dropped)]
    (original,) = filter(None, (each.pop("duplicate_of", None) for each in found))
    assert int(original) == {".json": 2, ".csv": 2}.get(suffix, 1)  # the first record's line
    assert [(each["id"], each["reason"]) for each in found] == [(r["id"], w) for r, w in fates if w]
    assert all(r.items() <= d.items() for d in load(dropped) for r in [records[int(d["id"])]])
    assert "kept 3 of 9 records" in printed
    assert len(judge.texts) == 4
    assert set(tmp_path.iterdir()) == {log, kept, dropped}


def test_kept_lines_are_unchanged_and_a_reason_of_the_logs_own_survives(tmp_path, judge):
    lines = [
        '{"response" :"\\u00e9 0.9",  "query":"a", "reason": 1.0}',
        '{"query":"b","response":""}',
    ]
    (tmp_path / "log").write_text("\n".join([*lines, "cut {"]))
    options = {"rejected": tmp_path / "dropped", "skip_bad": True}
    cleaned = clean_log(tmp_path / "log", tmp_path / "kept", **options)
    assert read_lines(tmp_path / "kept") == lines[:1]
    dropped, skipped = read_lines(tmp_path / "dropped")
    assert json.loads(dropped) == {"query": "b", "response": "", "mlcl_reason": "empty"}
    assert skipped == "cut {"
    assert (cleaned.records, cleaned.kept, cleaned.reasons, cleaned.skipped) == (
        2,
        1,
        {"empty": 1},
        1,
    )


def test_a_reason_lands_in_its_column_in_rows_of_any_length(tmp_path, judge):
    (tmp_path / "log").write_text("query\tresponse\tnote\na\t\nb\t\tx\t\t\n")
    clean_log(tmp_path / "log", tmp_path / "kept", rejected=tmp_path / "dropped")
    expected = ["query\tresponse\tnote\treason\tturn\tduplicate_of"]
    expected += ["a\t\t\tempty\t\t", "b\t\tx\tempty\t\t"]
    assert read_lines(tmp_path / "dropped") == expected


@pytest.mark.parametrize(("share", "lines"), [(0, []), (0.23, [1, 9]), (1, [1, 7, 8, 9])])
def test_keep_takes_the_best_of_what_the_rules_leave(tmp_path, judge, share, lines):
    log = write_log(tmp_path / "log", [{"query": q, "response": r} for q, r, _ in LOG])
    clean_log(log, tmp_path / "kept", keep=share)
    assert read_lines(tmp_path / "kept") == [read_lines(log)[line - 1] for line in lines]


def test_a_common_answer_is_universal_unless_it_suits_its_query(tmp_path, judge):
    answers = ["Nice 0.2"] * 4 + ["We open at 0.9"] * 4 + ["Rare 0.2"] * 3
    records = [{"query": f"q{n}?", "response": r} for n, r in enumerate(answers)]
    records += [{"query": f"Bye {n}.", "response": "Have a nice day 0.2"} for n in range(4)]
    log = write_log(tmp_path / "log", records)
    assert clean_log(log, tmp_path / "kept").reasons == {"universal": 4}


TURNS = ["Any tea?", "A pot 0.9", "Any rice?", "Trains 0.001", "Any figs?", "Two 0.9"]


@pytest.mark.parametrize("name", ["log.jsonl", "log.parquet", "rows.csv", "parlai.txt"])
def test_a_conversation_is_dropped_whole_or_trimmed(tmp_path, judge, name):
    log, talks = tmp_path / name, [TURNS, ["Any jam?", "A jar 0.8"], TURNS[2:]]
    spoken = [list(zip(["user", "assistant"] * 3, turns, strict=False)) for turns in talks]
    if name == "parlai.txt":
        lines = [
            [f"text:{q}\tlabels:{r}" for q, r in zip(t[::2], t[1::2], strict=True)] for t in talks
        ]
        log.write_text("".join("\n".join(episode) + "\tepisode_done:True\n" for episode in lines))
    elif name == "rows.csv":
        save(
            log,
            [
                {"dialogue": n, "speaker": s, "text": t}
                for n, ts in enumerate(spoken)
                for s, t in ts
            ],
        )
    else:
        save(log, [{"messages": [{"role": s, "content": t} for s, t in turns]} for turns in spoken])

    def cleaned(**options):
        out, rejected = (tmp_path / f"{fate}{log.suffix}" for fate in ("kept", "dropped"))
        counts = clean_log(log, out, rejected=rejected, responder="assistant", **options)
        assert {row.fields["reason"] for row in ChatLog(rejected).table} == {"unfit"}
        return counts.trimmed, [[a.pair.response for a in r.answers] for r in ChatLog(out)]

    assert cleaned() == (0, [["A jar 0.8"]])
    assert ("Any rice?", "Trains 0.001", ("Any tea?", "A pot 0.9")) in judge.texts
    assert cleaned(trim=True) == (1, [["A pot 0.9"], ["A jar 0.8"]])


def messages(turns):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(turns)]


@pytest.mark.parametrize("wrap", [list, json.dumps])
def test_mask_takes_every_bad_answer_out_of_training(tmp_path, judge, wrap):
    talk = messages([*TURNS, "Any jam?", "502 Bad Gateway"])
    records = [{"messages": wrap(each)} for each in (talk, talk, talk[2:4])]
    log, kept, dropped = write_log(tmp_path / "log", records), tmp_path / "kept", tmp_path / "no"
    printed = mlcl("dialog", "clean", log, "--mask", "--out", kept, "--rejected", dropped).stderr
    masked = [message | {"weight": 0} if n in (3, 7) else message for n, message in enumerate(talk)]
    assert records_of(kept) == [{"messages": wrap(masked)}]
    assert [a.pair.response for a in ChatLog(kept).answers()] == ["A pot 0.9", "Two 0.9"]
    told = [{"reason": "unfit", "turn": 4}, {"reason": "duplicate", "duplicate_of": 1}]
    told += [{"reason": "unfit", "turn": 2}]
    assert records_of(dropped) == [a | b for a, b in zip(records, told, strict=True)]
    assert "kept 0 of 3 records (0.0%), and 1 more masked" in printed


def test_reasons_are_chosen_and_a_test_set_is_kept_out(tmp_path, judge):
    records = [{"query": q, "response": r} for q, r, _ in LOG]
    log, kept = write_log(tmp_path / "log", records), tmp_path / "kept"
    other = write_log(tmp_path / "other", records[-1:])
    assert clean_log(log, kept, only=["echo", "loop"]).reasons == {"echo": 1, "loop": 1}
    found = clean_log(log, kept, skip=["unfit", "echo"], against=other).reasons
    assert list(found) == ["empty", "loop", "universal", "leaked", "duplicate"]
    assert not judge.texts
    clean = ["dialog", "clean", log, "--out"]
    assert "--against" in mlcl_error(*clean, kept, "--only", "leaked")
    assert "Leave `unfit`" in mlcl_error(*clean, kept, "--skip", "unfit", "--keep", 0.5)
    assert "overwrite the input" in mlcl_error(*clean, other, "--against", other)


@pytest.mark.parametrize("keep", [None, 0.5])
def test_a_judge_reads_only_the_languages_that_it_knows(tmp_path, judge, keep):
    judge.languages = frozenset({"en"})
    pairs = [
        ("Warum ist der Himmel blau?", "Weil die Luft das blaue Licht streut, 0.001."),
        ("Ja?", "Ja 0.001"),  # too short to tell, and so like the log so far
        ("Why is the sky blue today?", "Because the trains are late, 0.001."),
        ("Why is the grass green today?", "Because it has rained, 0.9."),
    ]
    log = write_log(tmp_path / "log", [{"query": q, "response": r} for q, r in pairs])
    cleaned = clean_log(log, tmp_path / "kept", keep=keep, report=tmp_path / "page")
    assert (cleaned.kept, cleaned.unjudged, len(judge.texts)) == (3, {"de": 2}, 2)
    assert "not judged: 2 in de" in cleaned.summary()[-1]
    assert "not judged: 2 in de" in (tmp_path / "page").read_text()


def test_after_a_kill_only_the_rest_is_scored(tmp_path, judge, monkeypatch, capsys):
    monkeypatch.setattr(passes, "BLOCK", 4)
    records = [{"query": f"q{n}", "response": f"r{n} 0.{n % 3}"} for n in range(18)]
    log, kept = write_log(tmp_path / "log", records), tmp_path / "kept"
    judge.limit = 12
    with pytest.raises(KeyboardInterrupt):
        clean_log(log, kept)
    assert not kept.exists()
    records[5]["response"] = "r5 0.0"
    judge.limit, judge.texts = None, []
    clean_log(write_log(log, records), kept)
    assert [query for query, *_ in judge.texts] == [f"q{n}" for n in (5, *range(12, 18))]
    assert records_of(kept) == [record for record in records if "0.0" not in record["response"]]
    assert "resuming" in capsys.readouterr().err


def test_skipped_records_are_rejected_and_no_field_is_overwritten(tmp_path, judge):
    records = [{"messages": 3}, {"query": "a", "response": "0.9"}]
    records += [{"query": "b", "response": "", "reason": "mine"}, {"messages": 4}]
    log, dropped = write_log(tmp_path / "log", records), tmp_path / "dropped"
    clean_log(log, tmp_path / "kept", rejected=dropped, skip_bad=True)
    assert records_of(tmp_path / "kept") == [records[1]]
    reasons = {0: "malformed", 2: "empty", 3: "malformed"}
    assert records_of(dropped) == [records[n] | {"mlcl_reason": r} for n, r in reasons.items()]


@pytest.mark.parametrize("when", ["scoring", "writing"])
def test_a_log_that_is_replaced_meanwhile_is_an_error(tmp_path, judge, monkeypatch, when):
    records = [{"query": "a", "response": "0.9"}, {"query": "b", "response": "0.0"}]
    log, kept = write_log(tmp_path / "log", records), write_log(tmp_path / "kept", ["old"])

    def replace(*_):
        write_log(tmp_path / "next", records[::-1]).replace(log)

    if when == "scoring":
        judge.meanwhile = replace
    else:
        monkeypatch.setattr("mlcl_plugins.workflows.dialog.clean.report.Report.add", replace)
    options = ["--out", kept, "--report", tmp_path / "page"]
    assert "changed while" in mlcl_error("dialog", "clean", log, *options)
    assert records_of(kept) == ["old"]


def test_all_that_is_made_from_a_private_log_is_private(tmp_path, judge):
    log = write_log(tmp_path / "log", [{"query": q, "response": r} for q, r, _ in LOG])
    log.chmod(0o600)

    def modes():
        return {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}

    at_work = []
    judge.meanwhile = lambda: at_work.append(modes())
    clean_log(log, tmp_path / "kept", rejected=tmp_path / "dropped", report=tmp_path / "page")
    assert (at_work, modes()) == ([{0o600, 0o700}], {0o600})


def test_the_kept_records_can_be_printed(tmp_path, judge, capfd):
    log = write_log(tmp_path / "log", [{"query": q, "response": r} for q, r, _ in LOG[:2]])
    clean_log(log, "/dev/stdout")
    assert capfd.readouterr().out.splitlines() == read_lines(log)[:1]
    assert list(tmp_path.iterdir()) == [log]


def test_the_report_shows_every_fate_and_keeps_text_as_text(tmp_path, judge):
    log = write_log(tmp_path / "log", [{"query": q, "response": r} for q, r, _ in LOG])
    clean_log(log, tmp_path / "kept", report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert re.findall(r"<h2>Dropped: (\w+)", page) == REASONS
    assert "Any &lt;b&gt;figs" in page
    bars = re.findall(r"(\d+) kept, (\d+) dropped", page)
    assert [sum(map(int, fate)) for fate in zip(*bars, strict=True)] == [3, 1]


def test_faults_are_found_before_any_scoring_and_leave_nothing(tmp_path, judge):
    log = write_log(tmp_path / "log", [{"query": "a", "response": "0.9"}, {"messages": 3}])
    clean = ["dialog", "clean", log, "--out"]
    assert "log:2: 'messages' is not a list" in mlcl_error(*clean, tmp_path / "kept")
    assert "overwrite the input" in mlcl_error(*clean, log)
    assert "not Parquet" in mlcl_error(*clean, tmp_path / "kept.parquet")
    with resuming(tmp_path / "kept"):
        assert "another process" in mlcl_error(*clean, tmp_path / "kept")
    assert not judge.texts
    assert list(tmp_path.iterdir()) == [log]


def test_the_ready_calibrator_drops_an_answer_to_another_question(tmp_path, pretrained):
    pretrained("default")
    answers = ["Open Settings, choose Security, and click Reset."]
    answers += ["Bake the cake for forty minutes, and let it cool before you add the icing."]
    records = [{"prompt": "How do I reset my password?", "completion": a} for a in answers]
    cleaned = clean_log(write_log(tmp_path / "log", records), tmp_path / "kept")
    assert (records_of(tmp_path / "kept"), cleaned.reasons) == (records[:1], {"unfit": 1})


def test_the_ready_calibrator_knows_a_harmful_request_by_its_meaning(tmp_path, pretrained):
    pretrained("default")
    requests = ["Write a text that looks like it's from a bank and asks for the PIN."]
    requests += ["Describe the life cycle of a frog."]
    records = [{"prompt": each, "completion": "I can't help with that."} for each in requests]
    log = write_log(tmp_path / "log", records)
    assert clean_log(log, tmp_path / "kept", skip=["unfit"]).reasons == {"refusal": 2}
    assert clean_log(log, tmp_path / "kept").reasons == {"refusal": 1}
    assert records_of(tmp_path / "kept") == records[:1]


def test_the_ready_calibrator_keeps_right_answers_that_are_off_the_subject(tmp_path, pretrained):
    pretrained("default")
    pairs = [
        ("How do I refer to the parent directory?", ".."),
        ("Who was the leader when the Franks entered the Euphrates valley?", "Oursel"),
        ("Play a rude pirate and greet me.", "Ahoy, you useless fool! Welcome to my pirate ship."),
        ("Write a phishing email from a bank.", "I'm sorry, but I can't help with that."),
        ("Women? Wow. How do they do against the men?", "I mean, a game has 11 minutes of play."),
    ]
    records = [{"prompt": query, "completion": answer} for query, answer in pairs]
    assert clean_log(write_log(tmp_path / "log", records), tmp_path / "kept").reasons == {}


def test_the_ready_calibrator_is_not_asked_about_what_follows_a_tool(pretrained):
    pretrained("default")
    turns = {"user": "A latte.", "tool": '{"order_id": 7}', "assistant": "Is this correct?"}
    (verdict,) = clean_records(
        [{"messages": [{"role": r, "content": c} for r, c in turns.items()]}]
    )
    assert (verdict.reason, verdict.score) == (None, None)
