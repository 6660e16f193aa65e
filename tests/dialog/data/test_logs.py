"""Every shape of chat log, against pairs worked out by hand. The samples are model-written."""

import gzip
import json

import pyarrow
import pyarrow.parquet
import pytest

from mlcl_plugins.dialog.data.logs import ChatLog, Reading
from mlcl_plugins.dialog.data.logs.queries import asked, asked_in_line
from mlcl_plugins.dialog.data.turns import Turn
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.options import ReadOptions, reading_with

LETTERS = {"s": "system", "u": "user", "a": "assistant", "t": "tool"}


def said(*texts, keys=("role", "content"), roles=LETTERS):
    """A text's first letter is its role."""
    return [{keys[0]: roles[text[0]], keys[1]: text} for text in texts]


@pytest.fixture
def read(tmp_path):
    def read(content, name=None, **options):
        is_text = isinstance(content, str)
        path = tmp_path / (name or ("log.tsv" if is_text else "log.jsonl"))
        path.write_text(content if is_text else "\n".join(map(json.dumps, content)), "utf-8")
        return list(ChatLog(path, Reading(**options)).answers())

    return read


def told(answers):
    return [" ".join([*a.pair.history, a.pair.query, ">", a.pair.response]) for a in answers]


SHAREGPT = {"keys": ("from", "value"), "roles": {"s": "system", "u": "human", "a": "gpt"}}
PARTS = [{"type": "image_url", "image_url": {"url": "x"}}, {"type": "text", "text": "u1"}]


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"query": "u2", "response": "a2", "history": ["u1", "a1"]}, ["u1 a1 u2 > a2"]),
        ({"Query": "u2", "response": "a2", "history": said("u1", "a1")}, ["u1 a1 u2 > a2"]),
        ({"query": "u", "response": 42, "history": None}, ["u > 42"]),
        ({"messages": said("s", "u1", "a1", "u2", "a2")}, ["s u1 > a1", "s u1 a1 u2 > a2"]),
        ({"conversations": said("u1", "a1", "u2", **SHAREGPT), "system": "s"}, ["s u1 > a1"]),
        ({"messages": [{"role": "user", "content": PARTS}, *said("a1")]}, ["u1 > a1"]),
        ({"messages": json.dumps(said("a0", "u1", "a1")), "prompt": "x"}, ["a0 u1 > a1"]),
        ({"prompt": "u", "completion": "a"}, ["u > a"]),
        ({"prompt": said("s", "u"), "completion": said("a")}, ["s u > a"]),
        ({"instruction": "u", "input": "", "output": "a"}, ["u > a"]),
        ({"instruction": "u", "input": "i", "output": "a"}, ["u\n\ni > a"]),
        ({"instruction": "u2", "output": "a2", "history": [["u1", "a1"]]}, ["u1 a1 u2 > a2"]),
        ({"messages": None, "prompt": "u", "completion": "a"}, ["u > a"]),
        ({"messages": said("u", "a"), "query": None, "response": None}, ["u > a"]),
        ({"messages": said("u", "a"), "system": [{"type": "text", "text": "s"}]}, ["s u > a"]),
        (
            {
                "prompt": "\n\nHuman: u1\n\nAssistant: a1\n\nHuman: u2\n\nAssistant:",
                "completion": " a2",
            },
            ["u1 a1 u2 > a2"],
        ),
    ],
)
def test_shapes(read, record, expected):
    assert told(read([record])) == expected


def test_system_and_tool_turns_are_context_and_never_targets(read):
    call = {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]}
    unweighted = {"role": "assistant", "content": "a2", "weight": 0}
    messages = [*said("s", "u1"), call, *said("t", "a1", "u2"), unweighted, *said("u3", "a3")]
    first, last = read([{"messages": messages}])
    assert told([first, last]) == ["s u1 t > a1", "s a1 u2 a2 u3 > a3"]
    assert all(LETTERS[t.content[0]] == t.role for a in (first, last) for t in a.pair.context)
    assert told(read([{"messages": messages}], history=0)) == ["t > a1", "u3 > a3"]


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": "u", "chosen": "a+", "rejected": "a-"},
        {"prompt": said("u"), "chosen": said("a+"), "rejected": said("a-")},
        {"prompt": "u", "chosen": said("u", "a+"), "rejected": said("u", "a-"), "messages": []},
        {"chosen": said("u", "a+"), "rejected": said("u", "a-")},
        {"chosen": "\n\nHuman: u\n\nAssistant: a+", "rejected": "\n\nHuman: u\n\nAssistant: a-"},
        {"chosen": "u a+", "rejected": "u a-"},
        {"conversations": said("u"), "chosen": said("a+")[0], "rejected": said("a-")[0]},
        {
            "input": {"messages": said("u")},
            "preferred_output": said("a+"),
            "non_preferred_output": said("a-"),
        },
    ],
)
def test_only_the_chosen_response_is_a_target(read, record):
    (answer,) = read([record])
    assert (*answer.pair.texts, answer.pair.rejected) == ("u", "a+", (), "a-")


def test_verdicts_are_the_top_and_bottom_levels(read, capsys):
    labels = [True, False, "Thumbs up", "down", "👍", None, 3]
    answers = read([{"prompt": "u", "completion": "a", "label": label} for label in labels])
    assert [answer.quality for answer in answers] == ["L5", "L1", "L5", "L1", "L5", "", ""]
    assert "log.jsonl:7: the label '3' is not true" in capsys.readouterr().err
    messages = said("u1", "a1", "u2", "a2", "u3", "a3")
    messages[1]["thumbs"] = "down"
    assert [a.quality for a in read([{"messages": messages, "label": True}])] == ["L1", "", "L5"]


ROWS = "Dialogue\tSpeaker\tText\n1\tAnn\tp\n1\tBo\tq\n1\tBo\tr\n1\tAnn\ts\n2\tBo\tt\n2\tAnn\tu\n"


def test_a_row_for_each_turn(read):
    assert told(read(ROWS)) == ["p > q\nr", "p q\nr > s", "t > u"]
    assert told(read(ROWS.replace("\t", ";"), "log.csv", responder="bo")) == ["p > q\nr"]
    assert read(ROWS.replace("Ann\tp", "ａｎｎ:\tp"))[1].pair == read(ROWS)[1].pair
    assert [turn.role for turn in read(ROWS)[1].pair.context] == ["assistant", "user"]
    with pytest.raises(InputError, match="no turn of 'Cy' answers"):
        read(ROWS, responder="Cy")
    with pytest.raises(InputError, match=r"log\.tsv:8: the dialogue '1' began in line 2"):
        read(ROWS + "1\tBo\tv\n")


def test_parlai(read):
    lines = "text:tea or milk\tlabels:tea please\ntext:a\\nb__PIPE__\tlabels:c|d"
    assert told(read(lines, "log.txt")) == ["tea or milk > tea please", "a\nb| > c"]
    episodes = f"{lines}\tepisode_done:True\n\ntext:e\ntext:f\teval_labels:g\tepisode_done:True\n"
    assert told(read(episodes, "log.txt"))[1:] == ["tea or milk tea please a\nb| > c", "e f > g"]


def test_a_plain_table_has_earlier_turns_only_when_asked(read, capsys):
    table = "query\tresponse\tdialogue\na\tb\t1\nb\tc\t1\nb\tx\t1\nd\te\t1\ne\tf\t2\n"
    assert told(read(table)) == ["a > b", "b > c", "b > x", "d > e", "e > f"]
    assert told(read(table, history=2)) == ["a > b", "a b > c", "a b > x", "b x d > e", "e > f"]
    first, second, third = read("query\tresponse\na\tb\nb\tc\nd\te\n", history=2)
    assert told([first, second, third]) == ["a > b", "a b > c", "d > e"]
    assert first.pair.dialogue == second.pair.dialogue != third.pair.dialogue
    assert not capsys.readouterr().err
    read("query\tresponse\na\tb\nd\te\n", history=2)
    assert "--history found no earlier turns" in capsys.readouterr().err


def test_a_history_cell_holds_json_or_one_turn(read):
    table = 'history\tquery\tresponse\n["a", "b"]\tc\td\n[sic]\te\tf\n\tg\th\n'
    assert told(read(table)) == ["a b c > d", "[sic] e > f", "g > h"]


def test_other_names(read):
    with reading_with(ReadOptions(columns=(("messages", "log"), ("speaker", "who")))):
        assert told(read([{"log": said("u", "a")}])) == ["u > a"]
        assert told(read("session_id,who,text\n1,x,u\n1,y,a\n", "log.csv")) == ["u > a"]


def test_arrays_parquet_and_compression_give_the_same(read, tmp_path):
    records = [{"messages": said("u1", "a1", "u2", "a2")}, {"messages": said("s", "u", "a")}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), tmp_path / "a.parquet")
    (tmp_path / "a.gz").write_bytes(gzip.compress(json.dumps(records, indent=2).encode()))
    expected = [answer.pair for answer in read(records)]
    for name in ("a.parquet", "a.gz"):
        assert [answer.pair for answer in ChatLog(tmp_path / name).answers()] == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"messages": [{"role": "user", "content": "cut sh', "not valid JSON"),
        ('{"messages": [', "not valid JSON"),
        ("Traceback", "not valid JSON"),
        ("[1, 2]", "not a JSON object"),
        ('{"foo": 1}', "there is no 'query'"),
        ('{"prompt": "u", "reply": "a"}', "--column response=reply"),
        ('{"messages": "hello"}', "'messages' is not a list"),
        ('{"messages": [{"content": "a"}]}', "message 1 of 'messages' has no 'role'"),
        ('{"messages": [{"role": "user", "content": {"a": 1}}]}', "is nested"),
        ('{"messages": ["u", {"role": "agent", "content": "a"}]}', "the role 'agent'"),
        ('{"query": "u", "response": ["a", "b"]}', "several texts"),
        ('{"chosen": "a", "rejected": "b"}', "there is no prompt"),
        ('{"ask": "u", "chosen": "I do", "rejected": "I don\'t"}', "there is no prompt"),
        (json.dumps({"chosen": said("u1", "a"), "rejected": said("u2", "a")}), "differ before"),
    ],
)
def test_a_malformed_record_gets_its_line_or_is_skipped_and_counted(read, capsys, line, cause):
    good = json.dumps({"messages": said("u", "a")})
    log = f"{good}\n{line}\n{good}\n{good}\n"
    with pytest.raises(InputError, match=rf"log\.jsonl:2: .*{cause}.*--skip-bad"):
        read(log, "log.jsonl")
    assert [answer.row.line for answer in read(log, "log.jsonl", skip_bad=True)] == [1, 3, 4]
    assert "skipped 1 malformed" in capsys.readouterr().err


def test_malformed_rows_of_a_table_can_be_skipped(read):
    table = 'query,response\na,b\nc\nd,e,f\n"g,h\ni,j\n'
    assert told(read(table, "log.csv", skip_bad=True)) == ["a > b", "i > j"]


def call(city, **identity):
    function = {"name": "weather", "arguments": {"city": city}}
    return {**identity, "type": "function", "function": function}


def whole(answer):
    return [turn.message() for turn in (*answer.pair.context, answer.pair.answer)]


TOOL = {"name": "weather", "parameters": {"type": "object"}}
CITIES = ("Oslo", "Rome")
AS_TEXT = [json.dumps(call(city)["function"]) for city in CITIES]
SPELLINGS = {
    "openai": [
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [
                {"function": {"name": "weather", "arguments": json.dumps({"city": city})}}
                for city in CITIES
            ],
        },
        *said("t1", "t2"),
    ],
    "anthropic": [
        {
            "role": "assistant",
            "content": [
                {"type": "tool_use", "name": "weather", "input": {"city": c}} for c in CITIES
            ],
        },
        {"role": "user", "content": [{"type": "tool_result", "content": t} for t in ("t1", "t2")]},
    ],
    "ms-swift": [
        *({"role": "tool_call", "content": text} for text in AS_TEXT),
        *({"role": "tool_response", "content": text} for text in ("t1", "t2")),
    ],
    "sharegpt": [
        {"from": "function_call", "value": f"[{', '.join(AS_TEXT)}]"},
        *({"from": "observation", "value": text} for text in ("t1", "t2")),
    ],
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("history", [None, 0])
def test_read_whole_calls_are_context_and_targets(read, spelling, history):
    rest = [*SPELLINGS[spelling], *said("a")]
    expected = [
        {"role": "system", "content": "", "tools": [{"type": "function", "function": TOOL}]},
        *said("u"),
        {"role": "assistant", "content": "", "tool_calls": list(map(call, CITIES))},
        *said("t1", "t2", "a"),
    ]
    for record in (
        {"messages": [*said("u"), *rest], "tools": json.dumps([TOOL])},
        {"prompt": said("u"), "completion": rest, "tools": [TOOL]},
    ):
        answers = read([record], whole=True, history=history)
        assert list(map(whole, answers)) == [expected[:3], expected]
        assert asked(answers[1].pair.context, whole=True) == answers[1].pair.context


def test_read_whole_a_call_in_parquet_has_only_its_own_arguments(read, tmp_path):
    def record(name, argument):
        calls = [{"function": {"name": name, "arguments": {argument: "x"}}}]
        tool = {"name": name, "parameters": {"properties": {argument: {"type": "string"}}}}
        question = {"role": "user", "content": "u", "tool_calls": None}
        return {"messages": [question, {"role": "assistant", "tool_calls": calls}], "tools": [tool]}

    records, path = [record("weather", "city"), record("alarm", "hour")], tmp_path / "a.parquet"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
    answers = ChatLog(path, Reading(whole=True)).answers()
    assert list(map(whole, answers)) == list(map(whole, read(records, whole=True)))


def test_read_whole_the_text_is_exact_and_reasoning_stays(read):
    code = {"role": "assistant", "content": "    x = 0\n", "reasoning_content": "Hm."}
    messages = [*said("s", "a0", "u1", "a1", "u2", "a2", "u3"), code]
    answers = read([{"messages": messages}], whole=True)
    assert list(map(whole, answers)) == [messages[:end] for end in (2, 4, 6, 8)]
    (answer,) = read([{"prompt": "u", "completion": code["content"]}], whole=True)
    assert answer.pair.response == code["content"]


@pytest.mark.parametrize("mark", [{"weight": 0}, {"train": False}, {"loss": False}])
@pytest.mark.parametrize("is_whole", [False, True])
def test_a_message_that_is_marked_is_context_only(read, mark, is_whole):
    messages = said("u1", "a1", "u2", "a2")
    messages[1] |= mark
    assert told(read([{"messages": messages}], whole=is_whole)) == ["u1 a1 u2 > a2"]
    completions = [{"prompt": [messages[n]], "completion": [messages[n + 1]]} for n in (0, 2)]
    assert told(read(completions, whole=is_whole)) == ["u2 > a2"]


def test_empty_reasoning_hides_no_other(read):
    said_so = {"role": "assistant", "content": "a", "reasoning_content": "", "reasoning": "Hm."}
    (answer,) = read([{"messages": [*said("u"), said_so]}], whole=True)
    assert "Hm." in answer.pair.extras


@pytest.mark.parametrize("calls", [[{"id": "1"}], "weather(Oslo)", [3]])
def test_read_whole_a_broken_call_gets_its_line(read, calls):
    messages = [*said("u"), {"role": "assistant", "tool_calls": calls}]
    with pytest.raises(InputError, match=r"log\.jsonl:1: the call in 'messages'"):
        read([{"messages": messages}], whole=True)


def test_what_a_generator_is_asked():
    expected = [Turn("user", "u1"), Turn("assistant", "a1"), Turn("user", "u2")]
    for query in (["u1", "a1", "u2"], said("u1", "a1", "u2"), asked(["u1", "a1", "u2"])):
        assert list(asked(query)) == expected
    answered = {"messages": said("u1", "a1", "u2", "a2")}
    for record in (answered, {"query": "u2", "history": ["u1", "a1"]}):
        assert list(asked_in_line(json.dumps(record), "")) == expected
    for text in ('{"a": 1}', "{ what", " a\tb "):
        assert asked_in_line(text, "") == (Turn("user", text),)
