"""The retrieval recipe, as a function."""

import json
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mlcl_plugins.clir.search.fields import as_json_value
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.options import ReadOptions
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.writing import whole_file
from mlcl_plugins.workflows.recipes import locked, run_locked
from mlcl_plugins.workflows.recipes.settings import SearchSettings

# One value or a list of them, or either for each language's code.
Source = PathLike | Sequence[Any] | Mapping[str, Any] | None

_GIVEN_DOCUMENTS = "given-documents.jsonl"


def build_search(
    documents: PathLike | Iterable[Mapping[str, Any]],
    run: PathLike,
    *,
    dictionaries: Source = None,
    memories: Source = None,
    parallel: Source = None,
    glossary: Source = None,
    log: Source = None,
    clicks: Source = None,
    query_langs: str | Sequence[str] = (),
    tune: bool = True,
    encoding: str | None = None,
    columns: Mapping[str, str] | None = None,
    skip_bad: bool = False,
    **options: Any,
) -> Path:
    """Run `recipes/clir.sh`, or go on with it. Return the bundle's path.

    `options` are the recipe's other flags, and `train_options` the words for fairseq-train.
    """
    run, is_path = Path(run), isinstance(documents, str | os.PathLike)
    paths = {"dictionary": dictionaries, "memory": memories, "glossary": glossary}
    paths |= {"log": log, "clicks": clicks}
    paths |= {name: options.get(name) for name in ("candidates", "weights")}
    for name, source in paths.items():
        options[name] = tuple(Path(f"{code}{path}") for code, path in _coded(source))
    pairs = _coded(parallel, of_pairs=True)
    options["parallel"] = tuple((Path(f"{code}{a}"), Path(b)) for code, (a, b) in pairs)
    options["encoder"] = tuple(f"{code}{name}" for code, name in _coded(options.get("encoder")))
    options["stopwords"] = options.get("stopwords") and Path(options["stopwords"])
    options["loss"] = _listed(options.get("loss"))
    words = options.pop("train_options", ())
    settings = SearchSettings(
        Path(documents) if is_path else run / _GIVEN_DOCUMENTS,  # type: ignore[arg-type]
        query_lang=_listed(query_langs),
        no_tune=not tune,
        reading=ReadOptions(encoding, tuple((columns or {}).items()), skip_bad),
        train_options=tuple(shlex.split(words) if isinstance(words, str) else map(str, words)),
        **options,
    )
    with locked(settings, run, to_come=[] if is_path else [settings.collection]):
        if not is_path:
            _write_documents(settings.collection, documents)
        run_locked(settings, run)
    return run / "bundle"


def _listed(values: Any) -> tuple[Any, ...]:
    return (values,) if isinstance(values, str | os.PathLike) else tuple(values or ())


def _coded(source: Source, *, of_pairs: bool = False) -> Iterator[tuple[str, Any]]:
    """Each value with its `CODE=`, if it has one."""
    by_code = source if isinstance(source, Mapping) else {"": source}
    for code, given in by_code.items():
        values = _listed(given)
        if of_pairs and values and isinstance(values[0], str | os.PathLike):
            values = (values,)
        if of_pairs and any(len(_listed(pair)) != 2 for pair in values):
            raise InputError("parallel text is a pair of files. Give it as (source, target).")
        yield from ((code and f"{code}=", value) for value in values)


def _write_documents(path: Path, documents: Any) -> None:
    """A message about one of them names its line, which is its place in the list, from 1."""
    with whole_file(path) as stream:
        for number, document in enumerate(documents):
            if not isinstance(document, Mapping):
                raise InputError(
                    f"documents[{number}] is a {type(document).__name__}. Give dictionaries with "
                    "an id and a text, or the path of a table or a folder."
                )
            stream.write(json.dumps(dict(document), default=as_json_value) + "\n")
