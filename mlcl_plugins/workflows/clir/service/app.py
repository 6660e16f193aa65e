"""The service's routes."""

import time
from collections.abc import Callable, Mapping, Sequence
from importlib import resources
from typing import Annotated

import babel
from fastapi import FastAPI, Header, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from mlcl_plugins import __version__
from mlcl_plugins.clir.serving.answers import (
    SearchBox,
    TranslationNeededError,
    UnknownDocumentError,
    UnknownFieldError,
)
from mlcl_plugins.clir.serving.feedback import FeedbackFile
from mlcl_plugins.clir.serving.languages import UnknownLanguageError
from mlcl_plugins.clir.serving.texts import parse_filter
from mlcl_plugins.clir.serving.weighting import Translation
from mlcl_plugins.files.errors import InputError, describe, excerpt, note
from mlcl_plugins.files.html import render_page
from mlcl_plugins.workflows.clir.service.guard import Guard

MAX_QUERY_CHARACTERS, MAX_HITS, MAX_NAME_CHARACTERS = 1000, 100, 512
MAX_CONDITIONS = 50  # of a filter
MAX_RANK = 10_000  # as deep as an engine pages by default
MAX_UNKNOWN_WORDS = 100  # each costs the encoder about a hundredth of a second

_REFUSAL_SECONDS = 1  # counting the words is work too, which a client should not repeat at once

_Text = Annotated[str, Field(max_length=MAX_QUERY_CHARACTERS)]
_Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARACTERS)]
# A secret that the client makes up. A header, since proxies write addresses to their logs.
_VISITOR = Header(alias="Mlcl-Visitor", min_length=16, max_length=MAX_NAME_CHARACTERS)
_ASSETS = {"search.js": "text/javascript", "search.css": "text/css"}


class Parameters(BaseModel):
    """One that is not known is refused, since its sender expects it to have an effect."""

    model_config = ConfigDict(extra="forbid")


class Asked(Parameters):
    q: _Text
    lang: _Text | None = None
    filter: list[_Text] = Field([], max_length=MAX_CONDITIONS)
    translation: _Text | None = None

    def wanted(self) -> dict[str, list[str]]:
        try:
            return parse_filter(self.filter, ":")
        except ValueError as error:
            raise HTTPException(422, f"filter: {error}") from None


class SearchParameters(Asked):
    k: int = Field(10, ge=1, le=MAX_HITS)
    offset: int = Field(0, ge=0, le=MAX_RANK - MAX_HITS)
    explain: bool = False


class QueryParameters(Asked):
    field: _Name | None = None


class MarkedQuery(Parameters):
    query: _Text


class MarkedHit(MarkedQuery):
    document: _Name = Field(pattern=r"^[^\r\n]*$")  # a mark is one line of its file


class Mark(MarkedHit):
    position: int | None = Field(None, ge=1, le=MAX_RANK)
    lang: _Text | None = None


def make_app(
    current: Callable[[], SearchBox], feedback: FeedbackFile | None, hosts: Sequence[str]
) -> FastAPI:
    """`current` gives the bundle that is served at the moment."""
    # FastAPI's own documentation pages would load scripts from the network.
    app = FastAPI(title="mlcl", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, hosts=hosts)
    _add_page(app, current, takes_feedback=feedback is not None)
    _add_feedback(app, current, feedback)
    _add_errors(app)

    @app.get("/search")
    def search(asked: Annotated[SearchParameters, Query()]) -> JSONResponse:
        answer = (box := current()).answer_to(
            _translate(box, asked),
            depth=asked.k,
            offset=asked.offset,
            explain=asked.explain,
            filter=asked.wanted(),
        )
        return JSONResponse(answer)

    @app.get("/documents/{id:path}")
    def document(id: str, _: Annotated[Parameters, Query()]) -> JSONResponse:
        return JSONResponse(current().document(id))

    @app.get("/query")
    def query(asked: Annotated[QueryParameters, Query()]) -> JSONResponse:
        translated = _translate(box := current(), asked)
        return JSONResponse(box.engine_query(translated, asked.field, asked.wanted()))

    @app.get("/health")
    def health(_: Annotated[Parameters, Query()]) -> JSONResponse:
        box = current()
        documents = box.finder.count() if box.can_search else None
        return JSONResponse({"status": "ok", "version": __version__, "documents": documents})

    return app


def _translate(box: SearchBox, asked: Asked) -> Translation:
    lang = box.language(asked.q, asked.translation, asked.lang)
    if box.languages[lang].encodes_over(MAX_UNKNOWN_WORDS, asked.q):
        time.sleep(_REFUSAL_SECONDS)
        cause = f"q: it has over {MAX_UNKNOWN_WORDS} words that no source knows. Shorten it."
        raise HTTPException(422, cause)
    return box.translate(asked.q, asked.translation, lang)


def _add_feedback(
    app: FastAPI, current: Callable[[], SearchBox], feedback: FeedbackFile | None
) -> None:
    """Marks are shown to, and withdrawn by, only the visitor who made them."""

    def marks() -> FeedbackFile:
        if not feedback:
            raise HTTPException(404, "this service takes no marks. Start it with --feedback FILE.")
        return feedback

    @app.get("/feedback")
    def marked(
        asked: Annotated[MarkedQuery, Query()], visitor: Annotated[str, _VISITOR]
    ) -> JSONResponse:
        documents = marks().marked(asked.query, visitor=visitor)
        return JSONResponse({"documents": documents}, headers={"Cache-Control": "no-store"})

    @app.post("/feedback", status_code=204)
    def mark(mark: Mark, visitor: Annotated[str | None, _VISITOR] = None) -> None:
        file, box = marks(), current()
        if not any(map(str.isalnum, mark.query)):
            raise HTTPException(422, "query: it has no word")
        if not (found := box.finder.document(mark.document)):
            raise HTTPException(422, f"document: none has the id {excerpt(mark.document)}")
        lang = box.language(mark.query, lang=mark.lang)
        file.add(mark.query, found.id, mark.position, lang=lang, visitor=visitor or "")

    @app.delete("/feedback", status_code=204)
    def withdraw(hit: Annotated[MarkedHit, Query()], visitor: Annotated[str, _VISITOR]) -> None:
        marks().withdraw(hit.query, hit.document, visitor=visitor)


def _add_page(app: FastAPI, current: Callable[[], SearchBox], *, takes_feedback: bool) -> None:
    templates = resources.files("mlcl_plugins") / "templates"
    assets = {name: (templates / name).read_bytes() for name in _ASSETS}

    @app.get("/", include_in_schema=False)
    def show_page() -> HTMLResponse:
        box = current()
        page = render_page(
            "search.html",
            languages={code: _language_name(code) for code in box.languages.codes},
            document_language=box.data.index.analyser.language,
            needs_translation=not all(data.has_translator for data in box.data_of.values()),
            takes_feedback=takes_feedback,
            max_characters=MAX_QUERY_CHARACTERS,
            max_hits=MAX_HITS,
        )
        return HTMLResponse(page)

    @app.get("/static/{name}", include_in_schema=False)
    async def show_asset(name: str) -> Response:
        if name not in assets:
            raise HTTPException(404)
        return Response(assets[name], media_type=_ASSETS[name])


def _language_name(code: str) -> str:
    """In the language itself, since its speakers look for it."""
    if code == "und":
        return "The queries' language"
    name = babel.localedata.exists(code) and babel.Locale(code).display_name
    return name[0].upper() + name[1:] if name else code


def _add_errors(app: FastAPI) -> None:
    """Every fault is answered as {"detail": its cause}."""

    @app.exception_handler(RequestValidationError)
    async def bad_request(_: Request, error: RequestValidationError) -> JSONResponse:
        causes = (f"{_name(fault['loc'])}: {_cause(fault)}" for fault in error.errors())
        return JSONResponse({"detail": "; ".join(causes)}, 422)

    @app.exception_handler(TranslationNeededError)
    @app.exception_handler(UnknownLanguageError)
    @app.exception_handler(UnknownFieldError)
    async def incomplete(_: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 422)

    @app.exception_handler(UnknownDocumentError)
    async def not_found(_: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 404)

    @app.exception_handler(InputError)
    @app.exception_handler(OSError)
    async def unavailable(_: Request, error: InputError | OSError) -> JSONResponse:
        note(describe(error))  # the engine, the encoder or the disk, which the operator must mend
        return JSONResponse({"detail": describe(error).removeprefix("error: ")}, 503)


def _cause(fault: Mapping[str, str]) -> str:
    is_unknown = fault["type"] == "extra_forbidden"
    return "there is no such parameter. See /openapi.json" if is_unknown else fault["msg"]


def _name(place: Sequence[object]) -> str:
    """Of a parameter, or else of the request's part."""
    return [part for part in place if isinstance(part, str)][-1]
