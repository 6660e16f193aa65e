"""Train a small fairseq translator, and write its n-best lists for a collection's queries."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from mlcl_plugins.files.writing import copy_whole
from mlcl_plugins.workflows.clir.data.queries import write_queries
from mlcl_plugins.workflows.clir.translation.subwords import write_subwords
from mlcl_plugins.workflows.recipes.settings import TranslatorSettings
from mlcl_plugins.workflows.recipes.training import GENERATE_ALONE, fairseq_train
from mlcl_plugins.workflows.runner.resuming import BEST
from mlcl_plugins.workflows.runner.step import Command, Step

_TRANSFORMER = """--arch transformer --share-all-embeddings
    --encoder-layers 3 --encoder-embed-dim 256 --encoder-ffn-embed-dim 512
    --decoder-layers 2 --decoder-embed-dim 256 --decoder-ffn-embed-dim 512
    --encoder-normalize-before --decoder-normalize-before
    --criterion label_smoothed_cross_entropy --label-smoothing 0.1 --dropout 0.2
    --optimizer adam --lr 0.002 --lr-scheduler inverse_sqrt --warmup-updates 400
    --max-tokens 3000 --skip-invalid-size-inputs-valid-test --keep-last-epochs 1"""
_DECODING = """-s source -t target --post-process --max-len-a 2 --max-len-b 10 --batch-size 32
    --skip-invalid-size-inputs-valid-test"""


def steps(settings: TranslatorSettings, run: Path) -> Iterator[Step]:
    s, data, text = settings, run / "data", run / "candidates" / "subwords"

    def binarise(name: str, after: Step, *options: object) -> Step:
        words = ["fairseq-preprocess", "-s", "source", "-t", "target", "--destdir", run / name]
        return Step(name, Command([*words, *options]), makes=[name], after=[after], afresh=True)

    job = partial(write_queries, s.collection, out=run / "queries")
    queries = Step("queries", job, makes=["queries"], reads=[s.collection], reading=s.reading)
    job = partial(write_subwords, run / "queries", out=run / "candidates", parallel=s.parallel[0])
    job = partial(job, query_lang=s.query_lang, doc_lang=s.doc_lang, merges=s.merges)
    subwords = Step(
        "subwords",
        job,
        makes=["candidates"],
        after=[queries],
        reads=s.parallel[0],
        reading=s.reading,
    )
    prefixes = ["--trainpref", text / "train", "--validpref", text / "valid"]
    binary = binarise("data", subwords, "--joined-dictionary", *prefixes)
    words = [*fairseq_train(data, s.workers), *_TRANSFORMER.split(), "--adam-betas", "(0.9, 0.98)"]
    words += ["--max-epoch", s.epochs, "--seed", s.seed, "--save-dir", run / "model"]
    model = Step("model", Command([*words, *s.train_options]), makes=["model"], after=[binary])
    yield from (queries, subwords, binary, model)
    # With its dictionaries beside it, the model stays usable if it is replaced.
    yield _dictionaries(run, model, "source", "target")

    for split in ("train", "dev", "test"):
        if (text / f"{split}-queries.source").exists():
            source = ["--only-source", "--srcdict", data / "dict.source.txt"]
            own = binarise(
                f"{split}-queries", binary, *source, "--testpref", text / f"{split}-queries"
            )
            yield from (own, _dictionaries(run, own, "target"))
            words = ["fairseq-generate", run / own.name, "--path", run / "model" / BEST]
            words += ["--beam", s.nbest, "--nbest", s.nbest, *_DECODING.split(), *GENERATE_ALONE]
            out = f"candidates/{split}.candidates"
            lists = Command(words, stdout=run / out)
            yield Step(f"{split}-candidates", lists, makes=[out], after=[model, own])


def _dictionaries(run: Path, step: Step, *sides: str) -> Step:
    """Copy the data's dictionaries into the step's folder."""
    names = [f"dict.{side}.txt" for side in sides]
    job = partial(_copy, names, run / "data", run / step.name)
    makes = [f"{step.name}/{name}" for name in names]
    return Step(f"{step.name}-dictionaries", job, makes=makes, after=[step])


def _copy(names: list[str], source: Path, target: Path) -> None:
    for name in names:
        copy_whole(source / name, target / name)
