"""The variables of recipes/clir.sh and recipes/clir_translator.sh."""

import itertools
import math
import os
from pathlib import Path

from xopen import xopen

from mlcl_plugins.clir.search.collection import has_judgements
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.workflows.stages.fingerprint import require_input
from mlcl_plugins.workflows.stages.script import Options, Variables, reads

# The settings that are tuned for each loss.
SETTINGS = {
    "svm": ("svm-frozen", "svm"),
    "ramp": ("ramp-frozen", "ramp"),
    "listwise": ("listwise", "listwise-grown"),
}
# A mixture's lattices let a translation grow, so the proxy must say which words are not worth it.
# All but one of its dense weights start at 0, so they take larger steps, whose noise is averaged.
_MIXED_SVM = (
    "--rival-penalty 0.9 --word-penalty 0.02 --penalty-scale 1 "
    "--lr 0.09 --adam-eps 0.1 --dense-rate 1 --average-updates 300"
)
_MIXED_LISTWISE = (
    "--learn-count-power --negatives 400 --dense-rate 2 --importance-rate 0.5 --average-updates 300"
)
_BATCH_SIZE = 32  # over all workers
_LANGUAGE_FLAGS = ("--query-lang", "--doc-lang", "--pretokenized")
_CANDIDATE_FLAGS = ("--weights", "--format", "--plf-scores")
_TABLE_FLAGS = ("--encoding", "--column")


def clir_variables(options: Options) -> Variables:
    require_input(Path(options.collection))
    is_judged = has_judgements(Path(options.collection))
    losses = options.loss or (SETTINGS if is_judged else ["listwise"])
    settings = [setting for loss in losses for setting in SETTINGS[loss]]
    if options.words_of("--no-grow"):
        settings = [setting for setting in settings if not setting.endswith("-grown")]
    return (
        _shared_variables(options)
        | _source_variables(options, is_judged=is_judged)
        | _label_variables(options, is_judged=is_judged)
        | {
            "family": "clir",
            "settings": settings,
            "batch_size": math.ceil(_BATCH_SIZE / options.workers),
            "languages": options.words_of(*_LANGUAGE_FLAGS),
            "glossary_options": ["--glossary", options.glossary, *options.words_of(*_TABLE_FLAGS)]
            if options.glossary
            else [],
            "glossary_reads": reads([options.glossary]),
        }
    )


def _is_mixed(options: Options, *, is_judged: bool) -> bool:
    """Candidates alone are used as they are, and so is parallel text alone, with judgements."""
    if options.dictionary or options.encoder or options.mix:
        return True
    if options.candidates:
        return bool(options.parallel)
    return not (options.parallel and is_judged)


def _label_variables(options: Options, *, is_judged: bool) -> Variables:
    """Judgements alone need no gathering."""
    gathers = bool(options.log or options.clicks or not is_judged)
    if not gathers and (idle := _words(options, "teacher", "retrieved", "passages")):
        raise InputError(f"{idle[0]} has nothing to judge. Give unjudged queries with --log.")
    teacher = options.teacher or options.encoder
    own = () if _is_mixed(options, is_judged=is_judged) else _CANDIDATE_FLAGS
    return {
        "gathers": gathers,
        "gather_options": _words(options, "log", "clicks"),
        "gather_reads": reads([options.collection, options.log, options.clicks]),
        "judge_options": [
            *(["--teacher", teacher] if teacher else []),
            *_words(options, "retrieved", "passages"),
            *options.words_of(*own, "--drop-self-matches"),
        ],
    }


def _words(options: Options, *names: str) -> list[str]:
    """Those of the recipe's own options that were given."""
    values = {name: getattr(options, name) for name in names}
    return [word for name, value in values.items() if value for word in (f"--{name}", str(value))]


def _source_variables(options: Options, *, is_judged: bool) -> Variables:
    is_mixed = _is_mixed(options, is_judged=is_judged)
    moved = _CANDIDATE_FLAGS if is_mixed and options.candidates else ()  # to `lattices`
    sources = [word for path in options.dictionary for word in ("--dictionary", path)]
    for flag, value in (("--encoder", options.encoder), ("--candidates", options.candidates)):
        sources += [flag, value] if value else []
    sources += ["--documents", options.collection, *options.words_of(*moved, "--column")]
    files = [*options.dictionary, options.candidates, options.collection, *_handed_files(options)]
    own_candidates = None if is_mixed else options.candidates
    return {
        "candidates": own_candidates,
        "sources": sources if is_mixed else [],
        "svm_options": _MIXED_SVM.split() if is_mixed else [],
        "listwise_options": _MIXED_LISTWISE.split() if is_mixed else [],
        "source_reads": reads(files) if is_mixed else [],
        "prepare_options": options.words_except(*_LANGUAGE_FLAGS, *_TABLE_FLAGS, *moved),
        "prepare_reads": reads([options.collection, *_handed_files(options), own_candidates]),
    }


def translator_variables(options: Options) -> Variables:
    if len(options.parallel) > 1:
        raise InputError("--parallel is given twice. Join each side's files with cat.")
    require_input(Path(options.collection))
    return _shared_variables(options) | {"family": "clir_translator"}


def _shared_variables(options: Options) -> Variables:
    return {
        "parallel": [word for files in options.parallel for word in ("--parallel", *files)],
        "parallel_reads": reads(list(itertools.chain(*options.parallel))),
        "encoding": options.words_of("--encoding"),
        "table_options": options.words_of(*_TABLE_FLAGS),
    }


def _handed_files(options: Options) -> list[Path]:
    files: list[Path] = []
    for option in options.handed:
        if option.names_files:
            files += map(Path, option.values)
        if option.flag == "--weights":
            files += _named_weight_files(files[-1])
    return files


def _named_weight_files(weights: Path) -> list[Path]:
    """A moses.ini may name further files of weights."""
    if not weights.is_file():
        return []
    with xopen(weights, "rb", threads=0) as stream:
        lines = os.fsdecode(stream.read().replace(b"\0", b"")).splitlines()  # UTF-16 has zeros
    section = list(itertools.dropwhile(lambda line: not line.startswith("[weight-file]"), lines))
    names = itertools.takewhile(lambda line: not line.startswith("["), section[1:])
    return [path for name in names if (path := weights.parent / name).is_file()]
