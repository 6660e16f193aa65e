"""Which files in a folder mlcl wrote, so that the user's own survive when it is replaced."""

import itertools
import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path

from mlcl_plugins.files.errors import note

_SPLIT = "(train|valid|dev|test)"
_TABLE = r"\.(sums|starts|records)"
_FORESTS = "(edge_start|ends|feature_(ids|start|values)|sources|symbol_start|symbols)"
_INDEX = r"(by_(term|document)\.(start|columns|values)|sorted_ids|id_(order|rank)|terms\.json)"
_TRANSLATOR = (
    rf"(mlcl\.json|(dictionary|parallel|names|sounds|usage|neighbours){_TABLE}|vectors(\.json)?"
    rf"|(entries|frequencies|deletions){_TABLE}"
    r"|lexicon\.json|backoff|discounted|start|unigram|words)"
)
_QUERIES = rf"{_SPLIT}\.(source|ids|qrels|candidates(/({_FORESTS}|(mlcl|names)\.json))?)"

# The user edits these files and adds translations, so a file goes only if it is written anew.
_SHARED_KIND = "queries to translate"

# fairseq-preprocess adds these to prepared data. Beside new text, they would train on the old.
_BINARISED_KINDS = ("dialogue data", "prepared retrieval data")
_SIDE = "(query|response|source|None)"
_BINARISED = rf"dict\.{_SIDE}\.txt|{_SPLIT}\.{_SIDE}-{_SIDE}\.{_SIDE}\.(bin|idx)|preprocess\.log"

# The folders of release 0.3.0 have no list of their files. These are the names that it wrote
# only sometimes. Those that it always wrote are known from the folder that replaces it.
_UNLISTED = {
    "dialogue data": rf"{_SPLIT}\.(rejected|exact\.jsonl)",
    "token scores": r"pairs\.npy",
    "exported model": (
        r"model(-\d+-of-\d+)?\.safetensors(\.index\.json)?|chat_template\.jinja|merges\.txt"
        r"|tokenizer\.(json|model)|(vocab|added_tokens|special_tokens_map)\.json"
    ),
    "candidate translations": (
        rf"{_QUERIES}|weights|translator/{_TRANSLATOR}"
        rf"|subwords/{_SPLIT}(-queries)?\.(source|target)"
    ),
    "labelled queries": _QUERIES,
    "prepared retrieval data": (
        rf"{_SPLIT}\.(json|source|targets|(forests|grown)/{_FORESTS})|grown\.json"
        rf"|index/{_INDEX}|translator/{_TRANSLATOR}"
    ),
    "a search bundle": rf"texts{_TABLE}|index/{_INDEX}|translator/{_TRANSLATOR}",
}


def files_in(folder: Path) -> list[str]:
    """The paths below `folder` of all but its folders. Links are not followed."""
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(str(path.relative_to(folder)) for path in paths)


def own_files(old: Path, new: Path, *, kind: str, listed: Collection[str] | None) -> list[str]:
    """The files of `old` that go when `new` replaces it. `listed` are those that it names."""

    def is_own(name: str) -> bool:
        if kind in _BINARISED_KINDS and re.fullmatch(_BINARISED, name):
            return True
        if listed is not None and kind != _SHARED_KIND:
            return name in listed
        return (new / name).is_file() or bool(re.fullmatch(_UNLISTED.get(kind, ""), name))

    return list(filter(is_own, files_in(old)))


def carry_over(old: Path, new: Path, *, ours: Collection[str]) -> None:
    """Link all else in `old` into `new`, so that it is in the folder at every moment."""
    theirs = sorted(set(files_in(old)) - set(ours))
    empty = [path for path in old.rglob("*/") if not path.is_symlink() and not any(path.iterdir())]
    for name in (*theirs, *(str(path.relative_to(old)) for path in empty)):
        source, place = old / name, _free_place(new, Path(name))
        if place != new / name:
            note(f"mlcl needs the name {source}, so yours is now {old / place.relative_to(new)}.")
        place.parent.mkdir(parents=True, exist_ok=True)
        if source in empty:
            place.mkdir()
            continue
        try:
            os.link(source, place, follow_symlinks=False)
        except OSError:  # not every file system has hard links
            shutil.copy2(source, place, follow_symlinks=False)
    our_folders = {folder for name in ours for folder in Path(name).parents}
    for folder in {folder for name in theirs for folder in Path(name).parents} - our_folders:
        if (new / folder).is_dir():
            shutil.copymode(old / folder, new / folder)


def _free_place(folder: Path, name: Path) -> Path:
    """`folder / name`, with a number after each part of the name that a new file has taken."""
    place = folder
    for depth, part in enumerate(name.parts, 1):
        is_taken = os.path.lexists if depth == len(name.parts) else os.path.isfile
        numbered = (place / f"{part}.{number}" for number in itertools.count(1))
        place = next(itertools.filterfalse(is_taken, itertools.chain([place / part], numbered)))
    return place
