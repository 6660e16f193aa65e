import json
import random

import pytest

from mlcl_plugins.files import decoding
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.tables import Table, json_arrays

RECORDS = [
    {"query": 'say "hi" 😀', "response": "好\n[}", "tags": [{"n": 1}]},
    {"query": "b", "response": -12.5e3, "seen": True},
]
CELLS = [('say "hi" 😀', "好\n[}"), ("b", "-12500.0")]
SHAPES = {
    "array": RECORDS,
    "wrapped": {"data": RECORDS},
    "among others": {"n": 1234.5, "schema": [{"name": "q"}], "k": [1], "rows": RECORDS, "z": None},
    "wrapped twice": {"result": {"ok": True, "items": RECORDS}},
}


@pytest.fixture
def table(tmp_path):
    def open_table(content, name="t.txt", columns=("query", "response"), **options):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return Table(tmp_path / name, columns, **{"required": 2} | options)

    return open_table


def cells(table):
    return [(row.cells["query"], row.cells["response"]) for row in table]


@pytest.mark.parametrize("block", [1, 7, 2**16])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("shape", [*SHAPES, "in a row"])
def test_every_shape_reads_alike_wherever_a_block_ends(table, monkeypatch, shape, indent, block):
    monkeypatch.setattr(decoding, "_BLOCK_BYTES", block)
    values = [SHAPES[shape]] if shape in SHAPES else RECORDS
    content = "\n".join(json.dumps(value, indent=indent) for value in values)
    assert cells(table(content, "t.json")) == CELLS


@pytest.mark.parametrize("shape", SHAPES)
def test_rows_are_written_back_in_their_shape(table, shape, tmp_path):
    source, out = table(json.dumps(SHAPES[shape], indent=1)), tmp_path / "out"
    with source.writer(out) as write:
        for row in source:
            write(row)
    assert out.read_bytes() == (tmp_path / "t.txt").read_bytes()


def test_only_a_record_is_bounded_and_its_array_is_streamed(table, monkeypatch):
    monkeypatch.setattr(json_arrays, "MAX_LINE_CHARACTERS", 1000)
    content = json.dumps({"data": RECORDS * 2000})
    assert cells(table(content)) == CELLS * 2000
    assert next(iter(table(content[:-9] + "!"))).cells["query"] == CELLS[0][0]
    with pytest.raises(InputError, match=r"t.txt:2: the JSON value is longer than 1,000"):
        cells(table('[{"query": "a", "response": "b"},\n{"query": "' + "x" * 10**6))


@pytest.mark.parametrize("wrap", [lambda r: r, lambda r: [r], lambda r: {"data": [r]}])
def test_nested_values_come_as_they_are(table, wrap):
    turns = [{"role": "user", "content": "hi"}]
    options = {"columns": ("query", "messages"), "required": 0, "nested": ["messages"]}
    (row,) = table(json.dumps(wrap({"Messages": turns})), **options)
    assert row.values == {"messages": turns}


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([["hi", "yes"]], "not a JSON object"),
        (["hi", "yes"], "not a JSON object"),
        ({"query": ["hi"], "response": ["yes"]}, "'query' is nested"),
        ({"query": {"0": "hi"}, "response": {"0": "yes"}}, "'query' is nested"),
        ({"hi": "yes"}, "no 'query', only 'hi'"),
        ({"data": [{"q": "hi", "a": "yes"}]}, "--column query=q --column response=a"),
        ({"data": [["hi", "yes"]]}, "an array of objects"),
        ({"train": RECORDS, "test": RECORDS}, "both 'train' and 'test' hold records"),
        ([], "is empty"),
    ],
)
def test_valid_json_of_another_shape_is_not_called_invalid(table, value, message):
    with pytest.raises(InputError, match=message) as refusal:
        cells(table(json.dumps(value, indent=1), "t.json"))
    assert "not valid" not in str(refusal.value)


@pytest.mark.parametrize("block", [1, 2**16])
def test_an_array_holds_whatever_python_writes(table, monkeypatch, block):
    monkeypatch.setattr(decoding, "_BLOCK_BYTES", block)
    chance = random.Random(0)
    bits = [*'{}[]",\\\n d', "NaN", "\\u", "\ude00", "1" * 25, "é"]
    texts = ["".join(chance.choices(bits, k=6)) for _ in range(200)]
    records = [{"query": t, "response": "r", "n": [float("nan"), 10**30, {t: t}]} for t in texts]
    assert [row.values["query"] for row in table(json.dumps(records))] == texts


GOOD = '{"query": "a", "response": "b"}'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{GOOD}\n\n{GOOD[:-1]}\n{GOOD}\n", "t.txt:3: this is not valid JSON"),
        (f"[{GOOD},\n{GOOD}\n{GOOD}]", "t.txt:3: this is not valid JSON .*I expect ','"),
        (f"[{GOOD},\n{GOOD}", "t.txt:2: .*the file ends too soon"),
        (f'{GOOD}\n{{"query": {"9" * 5000}}}', "t.txt:2: a number has too many digits"),
        (f'{GOOD}\n{{"query": {"[" * 10**5}', "t.txt:2: the JSON is nested too deeply"),
        (f'[{GOOD},\n{{\n"query": "a"\n"response": "b"}}]', "t.txt:4: this is not valid JSON"),
        (f'[{GOOD},\n{{\n"query": "a",\n"response":', "t.txt:4: .*the file ends too soon"),
        (f'[{GOOD},\n{{\n"query": "a\0"}}]', "t.txt:3: text holds no NUL"),
    ],
    ids=range(8),
)
def test_faults_are_located(table, content, message):
    with pytest.raises(InputError, match=message):
        cells(table(content))


def test_a_damaged_array_is_refused_exactly_when_json_refuses_it(table, monkeypatch):
    monkeypatch.setattr(decoding, "_BLOCK_BYTES", 16)
    chance, whole = random.Random(0), json.dumps(SHAPES["among others"])
    for _ in range(400):
        at = chance.randrange(1, len(whole))
        content = whole[:at] + chance.choice(["", *',:]}"x']) + whole[at + chance.randrange(2) :]
        try:
            json.loads(content)
        except ValueError:
            with pytest.raises(InputError):
                cells(table(content, "t.json"))
        else:
            try:
                assert len(cells(table(content, "t.json"))) == 2
            except InputError as error:
                assert "not valid" not in str(error)
