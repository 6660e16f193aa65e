import datetime
import json

import pyarrow
import pyarrow.parquet
import pytest

from mlcl_plugins.clir.search.collection import read_collection
from mlcl_plugins.clir.search.runs import read_run
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.files.tables import Table

TURNS = [{"role": "user", "content": "hi"}]
DAY = datetime.date(2024, 5, 1)
RECORDS = [
    {"Query": f"好 {n}", "response": b"yes", "quality": n or None, "turns": TURNS, "day": DAY}
    for n in range(2500)
]


@pytest.fixture
def path(tmp_path):
    records = pyarrow.Table.from_pylist(RECORDS).replace_schema_metadata({"made by": "a test"})
    pyarrow.parquet.write_table(records, tmp_path / "t", row_group_size=700)
    return tmp_path / "t"


def opened(path):
    return Table(path, ("query", "response", "quality", "turns"), required=2, nested=["turns"])


def test_records_come_with_their_number_and_their_nested_values(path):
    rows = list(opened(path))
    assert [row.line for row in rows] == list(range(1, 2501))
    assert rows[7].values == {"query": "好 7", "response": "yes", "quality": 7, "turns": TURNS}
    assert (rows[0].cells["quality"], rows[0].fields["day"]) == ("", "2024-05-01")


def test_rows_are_written_back_as_parquet_or_as_json_lines(path, tmp_path):
    table, same, lines = opened(path), tmp_path / "o.parquet", tmp_path / "o.jsonl"
    with table.writer(same) as write_same, table.writer(lines) as write_line:
        for row in list(table)[::3]:
            write_same(row)
            write_line(row)
    written = pyarrow.parquet.read_table(same)
    assert written.to_pylist() == RECORDS[::3]
    assert written.schema.equals(pyarrow.parquet.read_schema(path), check_metadata=True)
    assert [json.loads(line)["Query"] for line in read_lines(lines)] == written["Query"].to_pylist()
    with pytest.raises(InputError, match="which is not Parquet"), opened(lines).writer(same):
        pass


def test_nanoseconds_are_read_and_written_back(tmp_path):
    moment = pyarrow.timestamp("ns")
    turns = pyarrow.list_(pyarrow.struct({"content": pyarrow.string(), "at": moment}))
    spoken = [{"content": "a", "at": 10**18 + 1}, {"content": "b", "at": 3}]
    columns = {"query": ["q", "r"], "response": ["s", "t"], "at": pyarrow.array([1, None], moment)}
    source = pyarrow.table(columns | {"turns": pyarrow.array([spoken, spoken], turns)})
    pyarrow.parquet.write_table(source, tmp_path / "t")
    table = opened(tmp_path / "t")
    first, second = table
    assert first.fields["at"] == "1970-01-01 00:00:00.000000001"
    with table.writer(tmp_path / "o.parquet", adds=["reason"]) as write:
        write(first, {"turns": slice(1), "reason": "echo"})
        write(second)
    written = pyarrow.parquet.read_table(tmp_path / "o.parquet")
    assert written["at"].equals(source["at"])
    assert written["turns"].to_string() == (
        pyarrow.chunked_array([[spoken[:1], spoken]], turns).to_string()
    )
    assert written["reason"].to_pylist() == ["echo", None]


@pytest.mark.parametrize("value", [float("nan"), float("inf"), b"\x89PNG"])
def test_what_json_cannot_hold_is_read_but_not_written_as_json(tmp_path, value):
    records = pyarrow.table({"query": ["q"], "response": ["r"], "other": [value]})
    pyarrow.parquet.write_table(records, tmp_path / "t")
    (row,) = table = opened(tmp_path / "t")
    with (
        pytest.raises(InputError, match=r"t:1: .* ends in \.parquet"),
        table.writer(tmp_path / "o") as write,
    ):
        write(row)
    assert not (tmp_path / "o").exists()


def test_a_file_that_is_cut_short(path):
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="damaged or cut short"):
        opened(path)


def test_a_collection_and_a_run(tmp_path):
    (tmp_path / "qrels").mkdir()
    tables = {
        "corpus": {"_id": ["d"], "text": ["pliers"]},
        "queries": {"_id": [1, 2], "text": ["Zange", "Hammer"]},
        "qrels/train": {"query-id": [1], "corpus-id": ["d"], "score": [2.0]},
        "qrels/dev": {"query-id": [2], "corpus-id": ["d"], "score": [1]},
    }
    for name, columns in tables.items():
        pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / f"{name}.parquet")
    collection = read_collection(tmp_path)
    assert collection.queries == {"1": "Zange", "2": "Hammer"}
    assert collection.splits["train"] == {"1": {"d": 2}}
    assert read_run(tmp_path / "qrels/dev.parquet") == {"2": {"d": 1.0}}

    (tmp_path / "corpus.tsv").touch()
    assert read_collection(tmp_path).corpus.name == "corpus.tsv"
