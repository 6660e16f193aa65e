import math

import numpy as np
import pytest

from mlcl_plugins.dialog.calibrator.echo_negatives import RareWords, echo_of
from mlcl_plugins.dialog.calibrator.levels import LevelSampler
from mlcl_plugins.dialog.calibrator.teacher import Teacher, pairs_to_score
from mlcl_plugins.dialog.data.tokens import EOS, Pairs, Ragged
from mlcl_plugins.files.errors import InputError

COMMON = [4, 5]


def corpus():
    """Odd rows' responses repeat their query's rare word."""
    queries = [[*COMMON, 100 + n, EOS] for n in range(40)]
    responses = [[*COMMON, (100 if n % 2 else 200) + n, 300 + n, EOS] for n in range(40)]
    pairs = Pairs(Ragged.of(queries), Ragged.of(responses))
    return pairs, pairs.responses.counts(400)


def test_half_the_false_responses_borrow_the_words_that_the_true_one_does():
    pairs, counts = corpus()
    sampler = LevelSampler(pairs, np.full(40, math.nan), counts, name="", partial_echoes=True)
    batch = sampler.contrasts(list(range(40)), seed=(1,))
    for row, (true, false) in enumerate(batch.sampled):
        assert batch.responses[false][:2].tolist() == COMMON
        assert batch.responses[false].tolist() != batch.responses[true].tolist()
        assert batch.levels[batch.unfit[row]] == 0
        assert (true, batch.unfit[row]) in batch.ranked
    grafted = [row for row, (_, n) in enumerate(batch.sampled) if 100 + row in batch.responses[n]]
    assert 5 < len(grafted) < 15 and all(row % 2 for row in grafted)
    assert not {better for better, _ in batch.ranked} & set(batch.unfit)


def test_echoes_are_whole_partial_and_reordered():
    query, other = np.array([*range(10, 19), EOS]), np.array([*range(30, 36), EOS])
    random = np.random.default_rng(0)
    echoes = [echo_of(query, other, random)[:-1].tolist() for _ in range(200)]
    copied = [[word for word in echo if word < 30] for echo in echoes]
    assert all(copied)
    assert query[:-1].tolist() in echoes
    assert any(echo[0] >= 30 and len(part) <= 5 for echo, part in zip(echoes, copied, strict=True))
    assert any(part != sorted(part) for part in copied)


def test_the_teacher_is_asked_about_new_words_only_and_within_its_limit():
    pairs, counts = corpus()
    asked = pairs_to_score(pairs, RareWords(counts), most=1000)
    assert sorted(asked[:, 0]) == list(range(0, 40, 2))
    assert (asked[:, 0] != asked[:, 1]).all()
    assert pairs_to_score(pairs, RareWords(counts), most=11).size == 10


def test_teacher_scores_of_version_1_reach_the_responses_that_they_are_of(tmp_path):
    pairs, counts = corpus()
    manifest = '{"kind": "teacher scores", "format_version": 1, "data": "these"}'
    (tmp_path / "mlcl.json").write_text(manifest)
    np.save(tmp_path / "rows.npy", [[8, 2], [4, 6]])
    np.save(tmp_path / "scores.npy", np.arange(12, dtype=np.float32).reshape(2, 2, 3))
    sampler = LevelSampler(pairs, np.full(40, math.nan), counts, name="")
    batch = sampler.contrasts([3, 4, 5], seed=(1,))
    (places,), (scores,) = Teacher(tmp_path, pairs, fingerprint="these").lesson(batch)
    assert [batch.responses[place][3] for place in places] == [304, 306]
    assert [batch.queries[batch.owners[place]][2] for place in places] == [104, 104]
    assert scores.tolist() == [[6, 7, 8], [9, 10, 11]]
    with pytest.raises(InputError, match="other pairs"):
        Teacher(tmp_path, pairs, fingerprint="those")
