"""The measures that a user names, from trec_eval and ir-measures."""

import math
import re
import subprocess

import ir_measures
import numpy as np
import pytrec_eval

from mlcl_plugins.clir.search.collection import Qrels
from mlcl_plugins.files.errors import InputError

_NOT_NUMBERS = {"runid", "relstring"}
_TREC_SETS = ("official", "set", "all_trec")
_CUTOFF, _SHARE = r"[1-9]\d{0,8}", r"\d(\.\d{1,2})?"
# trec_eval ends the process on a bad parameter, so only these reach it.
_TREC_WITH_PARAMETERS = re.compile(
    rf"(P|recall|relative_P|map_cut|ndcg_cut|success)[._]{_CUTOFF}(,{_CUTOFF})*"
    rf"|(iprec_at_recall|Rprec_mult)[._]{_SHARE}(,{_SHARE})*|set_F[._]{_SHARE}"
)
_LEAST_LOG = math.log(1e-5)  # what trec_eval's geometric means take for 0

_Scores = dict[str, dict[str, float]]


def named_measure(name: str, qrels: Qrels, rankings: dict[str, list[str]]) -> dict[str, np.ndarray]:
    """Each query's values. A name of trec_eval's, such as P, may stand for several measures."""
    # Ranks stand in for scores, so that every measure breaks ties in the same way. Numbers stand
    # in for ids, since gdeval takes nothing else for a query.
    judged = {str(number): grades for number, grades in enumerate(qrels.values(), 1)}
    run = {
        number: {document: -float(rank) for rank, document in enumerate(rankings[query])}
        for number, query in zip(judged, qrels, strict=True)
        if rankings[query]
    }
    if name in _TREC_SETS:
        return _from_trec_eval(pytrec_eval.supported_nicknames[name] - _NOT_NUMBERS, judged, run)
    is_plain = name in pytrec_eval.supported_measures - _NOT_NUMBERS
    if is_plain or _TREC_WITH_PARAMETERS.fullmatch(name):
        values = _from_trec_eval({_without_repeats(name)}, judged, run)
        return values if len(values) > 1 else {name: values.popitem()[1]}
    return {name: _from_ir_measures(name, judged, run)}


def _without_repeats(name: str) -> str:
    """trec_eval ends the process on equal parameters too, such as 0.1 and 0.10."""
    measure, *parameters = re.split(r"[._](?=\d)", name, maxsplit=1)
    if not parameters:
        return name
    distinct = {float(text): text for text in parameters[0].split(",")}
    return f"{measure}.{','.join(distinct.values())}"


def _from_trec_eval(names: set[str], judged: Qrels, run: _Scores) -> dict[str, np.ndarray]:
    evaluator = pytrec_eval.RelevanceEvaluator(judged | {"0": {"d": 1}}, names)
    found = evaluator.evaluate(run | {"0": {"d": 0.0}})  # query 0 names the measures of any run
    return {
        measure: np.array(
            [
                found[query][measure] if query in found else _without_results(measure, grades)
                for query, grades in judged.items()
            ]
        )
        for measure in found["0"]
    }


def _without_results(measure: str, grades: dict[str, int]) -> float:
    """What `trec_eval -c` counts for a query that the run lacks."""
    if measure.startswith("gm_"):
        return _LEAST_LOG
    if measure == "num_rel":
        return sum(grade >= 1 for grade in grades.values())
    return float(measure == "num_q")


def _from_ir_measures(name: str, judged: Qrels, run: _Scores) -> np.ndarray:
    try:
        measure = ir_measures.parse_measure(name)
        if measure.params.get("cutoff", 1) < 1:
            raise ValueError
        found = {m.query_id: m.value for m in ir_measures.iter_calc([measure], judged, run)}
    except (NameError, ValueError, KeyError, AssertionError, TypeError):
        raise InputError(
            f"--measure {name} is unknown. Try P@10, nDCG@10, RR, R@100 or trec_eval's names."
        ) from None
    except subprocess.CalledProcessError:
        raise InputError(f"--measure {name} failed. It needs perl, and grades up to 4.") from None
    return np.array([found.get(number, 0.0) for number in judged])
