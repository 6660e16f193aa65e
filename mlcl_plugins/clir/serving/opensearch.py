"""Search an index of OpenSearch or Elasticsearch, through OpenSearch's client."""

import base64
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from mlcl_plugins.clir.search.engines import TITLE, Structure, Words, engine_query, filtered
from mlcl_plugins.clir.search.fields import storable
from mlcl_plugins.clir.serving.finders import Found
from mlcl_plugins.clir.serving.texts import Filter
from mlcl_plugins.clir.serving.weighting import Translation
from mlcl_plugins.files.errors import InputError, excerpt
from mlcl_plugins.files.extras import naming_missing_extras
from mlcl_plugins.files.guest import as_guest

USER, PASSWORD, API_KEY, CERTIFICATES, TIMEOUT = (
    f"MLCL_ENGINE_{name}" for name in ("USER", "PASSWORD", "API_KEY", "CA", "TIMEOUT")
)

_SECONDS = 10
_CONNECTIONS = 40  # that stay open
_PORTS = {"http": 80, "https": 443}
_TEXT_TYPES = {"text", "match_only_text", "search_as_you_type"}
_NAMED_SCORES = "include_named_queries_score"


class _TooManyClausesError(InputError):
    pass


@dataclass(frozen=True)
class EngineAddress:
    url: str
    index: str
    field: str


class Engine:
    """Safe to share between threads. Opening it checks the index and the field."""

    def __init__(self, address: EngineAddress, stored: Sequence[str] = ()) -> None:
        """Only the `stored` fields come back with a hit, since an index may have private ones."""
        self._stored = stored
        self._exact_field = functools.cache(self._field_to_filter_by)
        self._url, self._index, self._field = address.url, address.index, address.field
        self._seconds = _seconds()
        self._client = _connect(address.url, self._seconds)
        self._nested_path = self._check_field()
        self._text_fields = self._source_fields()

    def words(self, translation: Translation) -> Words:
        return translation.words()

    def query(
        self, words: Words, structure: Structure, filter: Filter | None, *, named: bool = False
    ) -> dict[str, Any]:
        query = engine_query(
            words, self._field, structure, named=named, nested_path=self._nested_path
        )
        exact = {self._exact_field(name): values for name, values in (filter or {}).items()}
        return filtered(query, exact)

    def ranking(
        self, translation: Translation, depth: int, filter: Filter | None = None
    ) -> list[tuple[str, float]]:
        hits = self._search(translation, {"size": depth, "_source": False}, filter, explain=False)
        return [(hit["_id"], hit["_score"]) for hit in hits]

    def documents(
        self,
        translation: Translation,
        depth: int,
        *,
        explain: bool,
        offset: int = 0,
        filter: Filter | None = None,
    ) -> list[Found]:
        body = self._with_texts(size=depth) | {"from": offset}
        scoring, groups = translation.structure()
        found = map(self._found, self._search(translation, body, filter, explain=explain))
        return [each._replace(earned=scoring.counted(each.earned, groups)) for each in found]

    def document(self, key: str) -> Found | None:
        hits = self._hits(self._with_texts(size=1, query={"ids": {"values": [key]}}))
        return self._found(hits[0]) if hits else None

    def count(self) -> int:
        return self._ask(self._client.count, "count")

    def _check_field(self) -> str | None:
        """Returns the path of the innermost `nested` object that holds the field."""
        # The answer also describes each object above the field.
        described = self._ask(self._client.field_caps, "fields", fields=self._field)
        if not (types := described.get(self._field)):
            raise InputError(
                f"the index {excerpt(self._index)} at {self._url} has no field "
                f"{excerpt(self._field)}. Give the --field that holds the documents' text."
            )
        if _TEXT_TYPES.isdisjoint(types):
            raise InputError(
                f"the field {excerpt(self._field)} of {excerpt(self._index)} at {self._url} is of "
                f"type {', '.join(types)}, so words cannot match it. Give a --field of type text."
            )
        nested = [name for name, kinds in described.items() if "nested" in kinds]
        return max(nested, key=len, default=None)

    def _field_to_filter_by(self, name: str) -> str:
        """Text would match by its words. An engine gives such a field a sub-field that is whole."""
        names = [name, f"{name}.keyword"]
        described = self._ask(self._client.field_caps, "fields", fields=",".join(names))
        for field in names:
            if field in described and _TEXT_TYPES.isdisjoint(described[field]):
                return field
        raise InputError(
            f"the index {excerpt(self._index)} at {self._url} cannot filter by {excerpt(name)}. "
            "Give it such a field, of type keyword."
        )

    def _source_fields(self) -> list[str]:
        """The field, and those that its text comes from by an alias or by `copy_to`."""
        from opensearchpy import OpenSearchException

        try:
            indexes = self._client.indices.get_field_mapping(fields="*", index=self._index)
        except OpenSearchException:  # Elasticsearch lets no mere reader ask
            indexes = {}
        mappings = {
            name: mapping
            for index in indexes.values()
            for name, field in index.get("mappings", {}).items()
            for mapping in field["mapping"].values()
        }
        target = mappings.get(self._field, {}).get("path", self._field)
        own = {self._field, target, target.rpartition(".")[0] or target}  # body.en is from body
        copied = (name for name, mapping in mappings.items() if own & {*mapping.get("copy_to", ())})
        return [*sorted(own), *sorted(copied)]

    def _with_texts(self, **body: object) -> dict[str, Any]:
        """Elasticsearch's `fields` follows aliases and copies, but OpenSearch's misses some."""
        source = [TITLE, *self._text_fields, *self._stored]
        return body | {"_source": source, "fields": [TITLE, self._field]}

    def _found(self, hit: dict[str, Any]) -> Found:
        both = [hit.get("_source"), hit.get("fields")]
        titles = dict.fromkeys(_values_at(both, TITLE))
        texts = dict.fromkeys(text for name in self._text_fields for text in _values_at(both, name))
        text = "\n".join(value for value in texts if value not in titles)  # a title is copied too
        earned = hit.get("matched_queries", {})
        own = storable(hit.get("_source") or {})
        fields = {name: own[name] for name in self._stored if name in own}
        return Found(hit["_id"], hit["_score"], " ".join(titles), text, fields, earned)

    def _search(
        self,
        translation: Translation,
        body: dict[str, Any],
        filter: Filter | None,
        *,
        explain: bool,
    ) -> list[dict[str, Any]]:
        """With the strongest words that fit. How many clauses a word makes is up to the index."""
        options = {_NAMED_SCORES: "true"} if explain else {}
        words, structure = translation.words(), translation.structure()
        while True:
            try:
                query = self.query(words, structure, filter, named=explain)
                return self._hits(body | {"query": query}, **options)
            except _TooManyClausesError:
                if not (words := words[: len(words) * 3 // 4]):
                    raise

    def _hits(self, body: dict[str, Any], **options: str) -> list[dict[str, Any]]:
        # With a time-out, so that the engine stops when we stop waiting.
        body = body | {"track_total_hits": False, "timeout": f"{1000 * self._seconds:.0f}ms"}
        options["allow_partial_search_results"] = "false"
        return self._ask(self._client.search, "hits", body=body, params=options)["hits"]

    def _ask(self, request: Callable[..., Any], key: str, **arguments: object) -> Any:
        """The `key` of the engine's answer."""
        from opensearchpy import OpenSearchException

        try:
            answer = request(index=self._index, **arguments)
        except OpenSearchException as error:
            is_too_long = "maxClauseCount" in str(error.args)  # Lucene's word, in every engine
            fault = _TooManyClausesError if is_too_long else InputError
            raise fault(self._explain(error)) from None
        if not isinstance(answer, dict) or key not in answer:
            raise InputError(self._explain(None))
        return answer[key]

    def _explain(self, error: Exception | None) -> str:
        import opensearchpy

        engine = f"the engine at {self._url}"
        match error:
            case opensearchpy.ConnectionTimeout():
                return (
                    f"{engine} did not answer within {self._seconds:g} s. Try again, or set "
                    f"{TIMEOUT} to more seconds."
                )
            case opensearchpy.SSLError():
                return (
                    f"there is no secure connection to {engine} ({error.error}). Check that it "
                    f"uses https, and set {CERTIFICATES} to the file of its certificate authority."
                )
            case opensearchpy.ConnectionError():
                return f"{engine} cannot be reached. Check the address, and that it is running."
            case opensearchpy.TransportError(status_code=401 | 403):
                return (
                    f"{engine} refuses access. Set {USER} and {PASSWORD}, or {API_KEY}, for "
                    f"someone who may read {excerpt(self._index)}."
                )
            case opensearchpy.TransportError(status_code=400) if _NAMED_SCORES in _reason(error):
                return (
                    f"{engine} is too old to say why a document matches, which the service and "
                    "--explain need. Upgrade it to OpenSearch 2.13 or Elasticsearch 8.8."
                )
            case opensearchpy.TransportError(error="index_not_found_exception"):
                return (
                    f"{engine} has no index {excerpt(self._index)}. Check --index, or create it "
                    "from `mlcl clir export BUNDLE --format opensearch-mapping`."
                )
            case opensearchpy.TransportError(status_code=status) if status != 404:
                return f"{engine} failed with {excerpt(_reason(error), 300)}. See its log."
        return f"{self._url} does not answer as OpenSearch does. Check the address and the port."


def _connect(url: str, seconds: float) -> Any:
    if "@" in url:  # before any message shows the address
        raise InputError(f"the engine's address holds a user. Set {USER} and {PASSWORD} instead.")
    try:
        parts = urlsplit(url)
        is_address = parts.scheme in _PORTS and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address:
        raise InputError(f"{excerpt(url)} is no address. Give one such as http://localhost:9200.")
    with naming_missing_extras(), as_guest():
        import opensearchpy
    certificates = os.environ.get(CERTIFICATES)
    trust: dict[str, Any] = {"ca_certs": certificates} if certificates else {}
    port = "" if parts.port else f":{_PORTS[parts.scheme]}"  # the client would take 9200
    return opensearchpy.OpenSearch(
        [parts._replace(netloc=parts.netloc.rstrip(":") + port).geturl()],
        headers=_credentials(),
        timeout=seconds,
        max_retries=1,  # the engine may have closed an idle connection
        retry_on_status=(),
        pool_maxsize=_CONNECTIONS,
        **trust,
    )


def _credentials() -> dict[str, str]:
    """As a header, since the client would send a password as Latin-1, and engines read UTF-8."""
    user, key = os.environ.get(USER), os.environ.get(API_KEY, "").strip()
    if user and key:
        raise InputError(f"both {USER} and {API_KEY} are set. Unset one of them.")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{API_KEY} is no API key. Set it to the key's `encoded` value.")
    if user:
        pair = f"{user}:{os.environ.get(PASSWORD, '')}".encode(errors="surrogateescape")
        return {"Authorization": f"Basic {base64.b64encode(pair).decode()}"}
    return {"Authorization": f"ApiKey {key}"} if key else {}


def _seconds() -> float:
    text = os.environ.get(TIMEOUT) or str(_SECONDS)
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < 1e6:
        raise InputError(f"{TIMEOUT} is {excerpt(text)}. Set it to a number of seconds.")
    return float(text)


def _reason(error: Any) -> str:
    try:
        return error.info["error"]["root_cause"][0]["reason"]
    except (LookupError, TypeError):
        return f"status {error.status_code}"


def _values_at(value: object, path: str) -> Iterator[str]:
    """OpenSearch gives {"a.b": [...]} for a nested field, and Elasticsearch {"a": [{"b": ...}]}."""
    if isinstance(value, list):
        for each in value:
            yield from _values_at(each, path)
    elif isinstance(value, dict):
        for name, inner in value.items():
            if f"{path}.".startswith(f"{name}."):
                yield from _values_at(inner, path[len(name) + 1 :])
    elif value is not None and not path:
        yield str(value)
