"""Search an index of OpenSearch, through its official client."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from mlcl_plugins.clir.search.engines import Words, engine_query
from mlcl_plugins.clir.serving.finders import Found
from mlcl_plugins.clir.serving.weighting import Translation
from mlcl_plugins.files.errors import InputError, excerpt
from mlcl_plugins.files.guest import as_guest

TITLE = "title"
USER, PASSWORD, CERTIFICATES, TIMEOUT = (
    f"MLCL_ENGINE_{name}" for name in ("USER", "PASSWORD", "CA", "TIMEOUT")
)
EXTRA_ADVICE = "needs an optional extra. Install it with `pip install '.[serve]'`."

_SECONDS = 10
_CONNECTIONS = 40  # one for each of the service's threads
_TEXT_TYPES = {"text", "match_only_text", "search_as_you_type"}


@dataclass(frozen=True)
class EngineAddress:
    url: str
    index: str
    field: str


class Engine:
    """Safe to share between threads. Opening it checks the index and the field."""

    def __init__(self, address: EngineAddress) -> None:
        self._url, self._index, self._field = address.url, address.index, address.field
        self._seconds = _seconds()
        self._client = _connect(address.url, self._seconds)
        self._check_field()

    def words(self, translation: Translation) -> Words:
        return translation.words()

    def ranking(self, translation: Translation, depth: int) -> list[tuple[str, float]]:
        hits = self._hits(engine_query(translation.words(), self._field), depth, source=False)
        return [(hit["_id"], hit["_score"]) for hit in hits]

    def documents(self, translation: Translation, depth: int, *, explain: bool) -> list[Found]:
        query = engine_query(translation.words(), self._field, named=explain)
        options = {"include_named_queries_score": "true"} if explain else {}
        return [
            Found(
                hit["_id"],
                hit["_score"],
                _text_at(hit.get("_source"), TITLE),
                _text_at(hit.get("_source"), self._field),
                hit.get("matched_queries", {}),
            )
            for hit in self._hits(query, depth, source=self._shown_fields(), **options)
        ]

    def has(self, key: str) -> bool:
        return bool(self._hits({"ids": {"values": [key]}}, 1, source=False))

    def count(self) -> int:
        return self._ask(self._client.count, "count")

    def _shown_fields(self) -> list[str]:
        """A multi-field such as body.english has its text in body."""
        return [TITLE, self._field, self._field.rpartition(".")[0] or self._field]

    def _check_field(self) -> None:
        types = self._ask(self._client.field_caps, "fields", fields=self._field).get(self._field)
        if not types:
            raise InputError(
                f"the index {excerpt(self._index)} at {self._url} has no field "
                f"{excerpt(self._field)}. Give the --field that holds the documents' text."
            )
        if _TEXT_TYPES.isdisjoint(types):
            raise InputError(
                f"the field {excerpt(self._field)} of {excerpt(self._index)} at {self._url} is of "
                f"type {', '.join(types)}, so words cannot match it. Give a --field of type text."
            )

    def _hits(
        self, query: dict[str, Any], depth: int, *, source: list[str] | bool, **options: str
    ) -> list[dict[str, Any]]:
        body = {"query": query, "size": depth, "_source": source, "track_total_hits": False}
        body["timeout"] = f"{1000 * self._seconds:.0f}ms"  # so that it stops when we stop waiting
        options["allow_partial_search_results"] = "false"
        return self._ask(self._client.search, "hits", body=body, **options)["hits"]

    def _ask(self, request: Callable[..., Any], key: str, **arguments: object) -> Any:
        """The `key` of the engine's answer."""
        from opensearchpy import OpenSearchException

        try:
            answer = request(index=self._index, **arguments)
        except OpenSearchException as error:
            raise InputError(self._explain(error)) from None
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
                    f"{engine} refuses access. Set {USER} and {PASSWORD} to a user who may read "
                    f"{excerpt(self._index)}."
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
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address:
        raise InputError(f"{excerpt(url)} is no address. Give one such as http://localhost:9200.")
    try:
        with as_guest():
            import opensearchpy
    except ImportError:
        raise InputError(f"searching an engine {EXTRA_ADVICE}") from None
    user, certificates = os.environ.get(USER), os.environ.get(CERTIFICATES)
    trust: dict[str, Any] = {"ca_certs": certificates} if certificates else {}
    return opensearchpy.OpenSearch(
        [url],
        http_auth=(user, os.environ.get(PASSWORD, "")) if user else None,
        timeout=seconds,
        max_retries=1,  # the engine may have closed an idle connection
        retry_on_status=(),
        pool_maxsize=_CONNECTIONS,
        **trust,
    )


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


def _text_at(value: object, path: str) -> str:
    """A field of a document's source, which may be nested, dotted or a list."""
    if isinstance(value, list):
        return " ".join(_text_at(each, path) for each in value)
    if not isinstance(value, dict):
        return "" if value is None else str(value)
    for name, inner in value.items():
        if f"{path}.".startswith(f"{name}."):
            return _text_at(inner, path[len(name) + 1 :])
    return ""
