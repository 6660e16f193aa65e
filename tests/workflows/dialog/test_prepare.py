import json
import math

import numpy as np
import pytest
from commands import mlcl, mlcl_error
from pytest import approx
from scipy.sparse import csr_array
from toy_dialog import toy_pairs, write_table

from mlcl_plugins.dialog.calibrator.levels import LevelSampler
from mlcl_plugins.dialog.data.keywords import keywords_of, page_rank, text_rank
from mlcl_plugins.dialog.data.splits import DROPPED, TEST, VALID, assign_splits
from mlcl_plugins.dialog.data.tokens import EOS, Pairs, Ragged
from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.text.tokenizer import Tokenizer

RATED = ("query", "response", "quality")


def column(data, suffix):
    return [line for s in ("train", "valid", "test") for line in read_lines(data / f"{s}.{suffix}")]


def rated_table(path, labels):
    return write_table(path, [(f"q {n}", f"r {n}", x) for n, x in enumerate(labels)], RATED)


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        (["L1", "l3", "L5", ""], [], ["0", "0.5", "1", "-"]),
        (["1", "2,5", "5", "L2"], [], ["0", "0.375", "1", "0.25"]),
        (["0", "0.3", "1", ""], [], ["0", "0.3", "1", "-"]),
        (["-2", "0", "8", "3"], ["--quality-range", -2, 8], ["0", "0.2", "1", "0.5"]),
    ],
)
def test_labels_are_scaled_and_stay_with_their_pairs(tmp_path, labels, options, expected):
    data = tmp_path / "data"
    mlcl("dialog", "prepare", rated_table(tmp_path / "t", labels), "--out", data, *options)
    found = dict(zip(column(data, "response"), column(data, "quality"), strict=True))
    assert found == {f"r {n}": label for n, label in enumerate(expected)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "pairs.tsv is empty"),
        ("query\tresponse\n", "no usable pair"),
        ("query\tanswer\na\tb\n", "pairs.tsv:1: the header has no column 'response'"),
        ("answer\tquestion\na\tb\n", "pairs.tsv:1: the header has no column 'query'"),
        ("a\tb\nc\n", "pairs.tsv:2: 1 field(s)"),
        ("a\tb\t3\nc\td\t7\n", "pairs.tsv:2: the quality 7 is outside"),
        ("a\tb\tnan\n", "pairs.tsv:1: the quality 'nan'"),
        ("a\tb\tL6\n", "pairs.tsv:1: the quality 'L6'"),
        ("a\tb\t0\nc\td\t4\n", "fits neither"),
        ("a\tb\t1\nc\td\t1\n", "every quality is 1"),
        ("a\tb\na\tc\n", "no pair is left for the valid split"),
    ],
)
def test_bad_input_is_explained_and_overwrites_nothing(tmp_path, content, message):
    data, table = tmp_path / "data", rated_table(tmp_path / "pairs.tsv", "2345")
    mlcl("dialog", "prepare", table, "--out", data)
    before = {path: path.read_bytes() for path in data.iterdir()}
    table.write_text(content)
    assert message in mlcl_error("dialog", "prepare", table, "--out", data)
    assert {path: path.read_bytes() for path in data.iterdir()} == before
    assert {path.name for path in tmp_path.iterdir()} == {"data", "pairs.tsv"}


def test_a_foreign_folder_and_the_input_are_safe(tmp_path):
    table = write_table(tmp_path / "pairs.tsv", toy_pairs())
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes").write_text("keep")
    assert "mlcl made" in mlcl_error("dialog", "prepare", table, "--out", tmp_path / "mine")
    assert "overwrite the input" in mlcl_error("dialog", "prepare", table, "--out", tmp_path)


def test_the_summary_counts_every_row_and_a_lone_cr_shifts_nothing(tmp_path):
    rows = [*toy_pairs()[:20], ("one\rtwo", "a\u2028b"), ("", "x"), ("long " * 9, "x")]
    table, data = write_table(tmp_path / "t", rows), tmp_path / "data"
    printed = mlcl("dialog", "prepare", table, "--out", data, "--max-length", 8).stdout
    assert "read 23 pairs (language en), kept 21" in printed
    assert "dropped 1: an empty" in printed
    assert "dropped 1: longer than 8" in printed
    assert ("one two", "a b") in zip(column(data, "query"), column(data, "response"), strict=True)


def test_given_test_pairs_leave_the_training_set(tmp_path):
    table, test = (
        write_table(tmp_path / n, toy_pairs()[:size]) for n, size in (("a", 50), ("b", 5))
    )
    printed = mlcl("dialog", "prepare", table, "--test", test, "--out", tmp_path / "data").stdout
    assert "dropped 5: a query or dialogue" in printed
    assert read_lines(tmp_path / "data" / "test.raw.query") == [q for q, _ in toy_pairs()[:5]]


@pytest.mark.parametrize("seed", range(20))
def test_splits_share_no_query_and_no_dialogue(seed):
    random = np.random.default_rng(seed)
    queries = np.where(random.random(300) < 0.2, 0, random.integers(1, 50 * (seed + 5), 300))
    dialogues = random.integers(0, 20 + 10 * seed, 300)
    splits = assign_splits(
        queries, dialogues, np.zeros(300, int), sizes={TEST: 9, VALID: 9}, seed=seed
    )
    for keys in (queries, dialogues):
        assert all(len(set(splits[keys == key]) - {DROPPED}) <= 1 for key in keys)
    assert (np.bincount(splits[splits >= 0]) >= [150, 9, 9]).all()


def test_bpe_on_five_lines_reports_its_real_size_and_keeps_keywords_whole(tmp_path):
    words = ["lower", "lowest", "slower", "slowest", "blower"]
    table, data = write_table(tmp_path / "t", list(enumerate(words))), tmp_path / "data"
    printed = mlcl("dialog", "prepare", table, "--out", data, "--bpe", 32000).stdout
    codes = json.loads((data / "mlcl.json").read_text())["tokenizer"]["bpe_codes"]
    assert f"learned {len(codes.splitlines()) - 1} of the 32,000" in printed
    assert any("@@" in line for line in column(data, "response"))
    assert set(read_lines(data / "train.keywords")) <= set(words)


@pytest.mark.parametrize("codes", [None, "#version: 0.2\nf i\n"])
def test_text_survives_tokenising(codes):
    tokenizer = Tokenizer("en", bpe_codes=codes)
    assert tokenizer.decode(tokenizer.encode("it's [ok] & fine")) == "it's [ok] & fine"


def test_a_full_stop_is_a_token_in_lower_case_text_too():
    assert (
        Tokenizer("en", lowercase=True).encode("It came out. I saw it") == "it came out . i saw it"
    )


@pytest.mark.parametrize("blank", [" ", "\u3000", "\xa0"])
def test_blanks_of_any_kind_separate_and_are_not_tokens(blank):
    assert Tokenizer("en").words(f"so{blank}it{blank}is") == ["so", "it", "is"]
    assert Tokenizer("zh").words(blank.join(["我", "爱", "NLP"])) == ["我", "爱", "NLP"]
    assert Tokenizer("zh").decode("我 爱 deep NLP 。") == "我爱deep NLP。"


def test_page_rank_on_a_star():
    # centre = 0.15 + 0.85 * 2 * leaf and leaf = 0.15 + 0.85 * centre / 2
    ranks = page_rank(csr_array(np.array([[0.0, 1, 1], [1, 0, 0], [1, 0, 0]])))
    assert ranks == approx(np.array([54, 28.5, 28.5]) / 37, rel=1e-5)


def test_keywords_are_the_best_connected_words():
    ranks = text_rank(lambda: [["red", "tea"], ["green", "tea", "!"], ["tea", "hot"]])
    assert keywords_of(["hot", "!", "tea", "hot"], ranks) == ["tea", "hot"]


def sampler(rows):
    """Rows are (query word, response words, quality)."""
    pairs = Pairs(
        Ragged.of([row[0], EOS] for row in rows), Ragged.of([*row[1], EOS] for row in rows)
    )
    quality = np.array([row[2] for row in rows])
    return LevelSampler(pairs, quality, pairs.responses.counts(99), name="rows")


def ranked(batch):
    return {tuple(int(batch.responses[index][0]) for index in pair) for pair in batch.ranked}


def test_weak_levels_follow_table_1():
    rows = [(10, [20, 21, 22], math.nan), (11, [30], math.nan), (12, [30], math.nan)]
    batch = sampler(rows).contrasts([0], seed=(1,))
    levels = sorted(zip(batch.levels, (r[:-1].tolist() for r in batch.responses), strict=True))
    assert levels == [(0, [30]), (0.25, [10]), (0.5, [30]), (1, [20, 21, 22])]
    gaps = [batch.levels[better] - batch.levels[worse] for better, worse in batch.ranked]
    assert sorted(gaps) == [0.25, 0.25, 0.5]


def test_rated_responses_to_one_query_are_paired_by_adjacent_level():
    rows = [(10, [20], 1.0), (10, [21], 0.75), (10, [22], 0.75), (10, [23], 0.25), (11, [24], 0.0)]
    batch = sampler(rows).contrasts([0, 1, 2], seed=(1,))
    assert ranked(batch) == {(20, 21), (20, 22), (21, 23), (22, 23)}
    assert [level for level in batch.levels if not math.isnan(level)] == [1, 0.75, 0.75]


def test_negatives_come_from_other_queries_and_change_by_epoch():
    levels = sampler([(10 + n // 3, [40 + n], math.nan) for n in range(12)])
    epochs = [levels.contrasts(list(range(12)), seed=(1, epoch)).rows for epoch in (1, 2)]
    assert epochs[0] != epochs[1]
    assert all(row // 3 != other // 3 for rows in epochs for row, other in rows)


def test_labels_stay_with_their_pairs_when_rows_are_dropped(tmp_path):
    rows = [(f"q {n}", f"r {n}", n / 20) for n in range(20)]
    rows[3], rows[8] = ("q 3", "", 1), ("q 8", "long " * 30, 1)
    table = write_table(tmp_path / "pairs.tsv", rows, RATED)
    mlcl("dialog", "prepare", table, "--out", tmp_path / "d", "--max-length", 10)
    found = zip(column(tmp_path / "d", "response"), column(tmp_path / "d", "quality"), strict=True)
    expected = {f"r {n}": n / 20 for n in range(20) if n not in (3, 8)}
    assert {response: float(label) for response, label in found} == approx(expected)
