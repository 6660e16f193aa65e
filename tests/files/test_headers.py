"""No unknown header becomes data in silence, and --column names any other."""

import re
import shlex

import pytest
from click.testing import CliRunner
from commands import mlcl, mlcl_error

from mlcl_plugins.cli import main
from mlcl_plugins.clir.search.collection import read_collection, read_qrels, read_queries
from mlcl_plugins.clir.search.runs import read_run
from mlcl_plugins.dialog.data.pairs import open_pairs
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.options import ReadOptions, reading_with
from mlcl_plugins.files.reading import read_lines


@pytest.fixture
def file(tmp_path):
    def write(content, name="t.tsv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / name

    return write


def pairs(path):
    return [tuple(row.cells.values()) for row in open_pairs(path)]


def columns(*given):
    return reading_with(ReadOptions(columns=tuple(tuple(text.split("=")) for text in given)))


@pytest.mark.parametrize("title", ["", "Chats of May\n\n"])
@pytest.mark.parametrize(("name", "delimiter"), [("t.csv", ","), ("t.tsv", "\t"), ("t.txt", ";")])
@pytest.mark.parametrize(
    "header", ["Q,A", "context,utterance", "conversation_id,text", "User message,botReply"]
)
def test_an_unknown_header_is_refused_with_options_that_work(file, header, name, delimiter, title):
    path = file(title + f"{header}\nhi,yes\n".replace(",", delimiter), name)
    with pytest.raises(InputError, match="'{}', '{}'".format(*header.split(","))) as refusal:
        pairs(path)
    advice = shlex.split(re.search(r"as in (.*?)\. ", str(refusal.value))[1])
    with columns(*advice[1::2]):
        assert pairs(path) == [("hi", "yes")]


@pytest.mark.parametrize("header", ["question,answer,stars", "Unnamed: 0,Asked (UTC),Q,A"])
def test_two_familiar_names_make_a_header(file, header):
    with pytest.raises(InputError, match="the header has no column 'query'"):
        pairs(file(f"{header}\n", "t.csv"))


def test_a_row_that_may_be_either_is_data_and_says_so(file, capsys):
    path = file("Frage\tAntwort\nhi\tyes\n")
    assert pairs(path) == [("Frage", "Antwort"), ("hi", "yes")]
    (warning,) = capsys.readouterr().err.splitlines()
    assert "t.tsv:1: " in warning and "query 'Frage', response 'Antwort'" in warning
    assert "--column" in warning
    with columns("query=frage", "response=Antwort"):
        assert pairs(path) == [("hi", "yes")]
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("first", ["a question\ta reply", "q1\tdoc 1", "7\tresponse", "a\ta"])
def test_data_that_is_a_little_like_a_header_is_data(file, first):
    assert pairs(file(f"{first}\nhi\tyes\n")) == [tuple(first.split("\t")), ("hi", "yes")]


def test_numbers_name_the_columns_of_a_table_without_a_header(file):
    with columns("query=1", "response=2"):
        assert pairs(file("question\tanswer\n")) == [("question", "answer")]
    with columns("query=3", "dialogue=1"):
        (row,) = open_pairs(file("d7\tyes\thi\tnote\n"))
    assert row.cells == {"query": "hi", "response": "yes", "dialogue": "d7"}
    with pytest.raises(InputError, match="column 2 would be both"), columns("query=2"):
        pairs(file("a\tb\n"))


def test_a_chosen_name_beats_the_columns_own(file):
    with columns("query=response", "response=query"):
        (row,) = open_pairs(file("query\tresponse\nyes\thi\n"))
    assert row.cells == {"query": "hi", "response": "yes"}
    with columns("id=id"):
        assert read_queries(file('{"_id": 1, "id": 2, "text": "a"}')) == {"2": "a"}


@pytest.mark.parametrize(
    "content", ["query,response,rating\nhi,yes,4\n", '{"query":"hi","response":"yes","rating":4}']
)
def test_an_unused_column_is_named(file, capsys, content):
    assert pairs(file(content)) == [("hi", "yes")]
    assert re.search("'rating' is unused.*--column quality=rating", capsys.readouterr().err)
    with columns("quality=rating"):
        assert pairs(file(content)) == [("hi", "yes", "4")]
    assert capsys.readouterr().err == ""


def test_a_clean_table_gets_no_warning(file, capsys):
    assert read_queries(file('{"_id": "q", "text": "a", "metadata": {}}')) == {"q": "a"}
    assert pairs(file("Chats\nquery\tresponse\t\nhi\tyes\t\n")) == [("hi", "yes")]
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("row", ["topic\tquestion", "id\ttext"])
def test_data_that_holds_the_columns_names_loses_nothing(file, row):
    queries = read_queries(file(f"1\tZange\n{row}\n2\tHammer\n"))
    assert list(queries.items()) == [("1", "Zange"), tuple(row.split("\t")), ("2", "Hammer")]


@pytest.mark.parametrize(
    "title",
    ["Chats, May", "Exported:,today", "Made,2024-05-01", "# a,b", "Input,Output", "Chats,May"],
)
def test_a_title_as_wide_as_the_header_is_passed_over_aloud(file, capsys, title):
    assert pairs(file(f"{title}\nquery,response\nhi,yes\n", "t.csv")) == [("hi", "yes")]
    assert f"t.csv:1: '{title}' is above the header" in capsys.readouterr().err


def test_several_full_rows_above_a_header_are_data_unless_set_apart(file):
    above = "Author\tKim\nProject\tTea\n"
    assert pairs(file(f"{above}\nresponse\tquery\nyes\thi\n")) == [("yes", "hi")]
    assert len(pairs(file(f"{above}query\tresponse\nhi\tyes\n"))) == 4


@pytest.mark.parametrize("title", ["BM25 run\n", "# Exported: today\n\n"])
def test_a_title_above_a_table_of_results(file, title):
    assert read_run(file(f"{title}qid,doc,score\nq,d,1.5\n")) == {"q": {"d": 1.5}}


def test_each_choice_holds_for_the_tables_that_have_its_name(file, tmp_path):
    file("", "c/corpus.tsv")
    file("Nr;Anfrage\n1;Zange\n2;Hammer\n", "c/queries.csv")
    file("Nr\tDok\tNote\n1\td1\t2\n", "c/qrels/train.tsv")
    file("query-id\tcorpus-id\tscore\n2\td2\t1\n", "c/qrels/dev.tsv")
    with columns("query-id=Nr", "text=Anfrage", "document=Dok", "grade=Note"):
        collection = read_collection(tmp_path / "c")
    assert collection.queries == {"1": "Zange", "2": "Hammer"}
    assert collection.splits == {"train": {"1": {"d1": 2}}, "dev": {"2": {"d2": 1}}, "test": {}}


@pytest.mark.parametrize(
    "run", ["qid\tdoc\tbm25\nq\td\t1.5\n", '[\n{"qid": "q", "doc": "d", "bm25": 1.5}]']
)
def test_runs_and_judgements_take_columns(file, run):
    with pytest.raises(InputError, match="--column score=bm25"):
        read_run(file(run))
    with columns("score=bm25"):
        assert read_run(file(run)) == {"q": {"d": 1.5}}
        assert read_qrels(file(run.replace("1.5", "2"))) == {"q": {"d": 2}}


def test_the_option_in_both_halves(file, tmp_path):
    table = file("Q,A,stars\n" + "".join(f"q {n},a {n},{n % 2 + 4}\n" for n in range(20)), "t.csv")
    prepare = ("dialog", "prepare", table, "--out", tmp_path / "d")
    assert "only 'Q', 'A', 'stars'. Say which is which" in mlcl_error(*prepare)
    chosen = ("--column", "query=Q", "--column", "response=A")
    result = mlcl(*prepare, *chosen, "--column", "quality=star")
    assert "--column quality=star fits no table" in result.stderr
    assert mlcl(*prepare, *chosen, "--column", "quality=stars").stderr == ""
    assert set(read_lines(tmp_path / "d" / "train.quality")) == {"0.75", "1"}

    qrels, run = file("qid\tdoc\tNote\nq\td\t1\n"), file("q Q0 e 1 2 x\nq Q0 d 2 1 x\n", "run")
    assert "0.5000" in mlcl("clir", "evaluate", qrels, run, "--column", "score=Note").stdout
    malformed = CliRunner().invoke(main, ["clir", "evaluate", "a", "b", "--column", "score"])
    assert "is not NAME=THEIRS" in malformed.stderr
