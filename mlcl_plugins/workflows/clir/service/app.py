"""The service's routes."""

from collections.abc import Sequence
from importlib import resources
from typing import Annotated

from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, Field

from mlcl_plugins import __version__
from mlcl_plugins.clir.serving.answers import SearchBox, TranslationNeededError
from mlcl_plugins.clir.serving.feedback import FeedbackFile
from mlcl_plugins.files.errors import InputError, describe, excerpt, note
from mlcl_plugins.files.html import render_page
from mlcl_plugins.workflows.clir.service.guard import Guard

MAX_QUERY_CHARACTERS, MAX_HITS, MAX_NAME_CHARACTERS = 1000, 100, 512

_Text = Annotated[str, Query(max_length=MAX_QUERY_CHARACTERS)]
_OptionalText = Annotated[str | None, Query(max_length=MAX_QUERY_CHARACTERS)]
_ASSETS = {"search.js": "text/javascript", "search.css": "text/css"}


class Mark(BaseModel):
    query: str = Field(max_length=MAX_QUERY_CHARACTERS)
    document: str = Field(min_length=1, max_length=MAX_NAME_CHARACTERS)
    position: int | None = Field(None, ge=1, le=MAX_HITS)


def make_app(box: SearchBox, feedback: FeedbackFile | None, hosts: Sequence[str]) -> FastAPI:
    # FastAPI's own documentation pages would load scripts from the network.
    app = FastAPI(title="mlcl", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, hosts=hosts)
    _add_page(app, box, takes_feedback=feedback is not None)
    _add_errors(app)

    @app.get("/search")
    def search(
        q: _Text,
        k: Annotated[int, Query(ge=1, le=MAX_HITS)] = 10,
        explain: bool = False,
        translation: _OptionalText = None,
    ) -> JSONResponse:
        return JSONResponse(box.answer(q, translation, depth=k, explain=explain))

    @app.get("/query")
    def query(
        q: _Text,
        field: Annotated[str | None, Query(min_length=1, max_length=MAX_NAME_CHARACTERS)] = None,
        translation: _OptionalText = None,
    ) -> JSONResponse:
        return JSONResponse(box.engine_query(q, translation, field))

    @app.get("/health")
    def health() -> JSONResponse:
        documents = box.finder.count() if box.can_search else None
        return JSONResponse({"status": "ok", "version": __version__, "documents": documents})

    @app.post("/feedback", status_code=204)
    def mark(mark: Mark) -> None:
        if not feedback:
            raise HTTPException(404, "this service takes no marks. Start it with --feedback FILE.")
        if not any(map(str.isalnum, mark.query)):
            raise HTTPException(422, "query: it has no word")
        if not box.finder.has(mark.document):
            raise HTTPException(422, f"document: none has the id {excerpt(mark.document)}")
        feedback.add(mark.query, mark.document, mark.position)

    return app


def _add_page(app: FastAPI, box: SearchBox, *, takes_feedback: bool) -> None:
    page = render_page(
        "search.html",
        query_language=box.data.query_analyser.language,
        document_language=box.data.index.analyser.language,
        needs_translation=not box.data.has_translator,
        takes_feedback=takes_feedback,
        max_characters=MAX_QUERY_CHARACTERS,
        max_hits=MAX_HITS,
    )
    templates = resources.files("mlcl_plugins") / "templates"
    assets = {name: (templates / name).read_bytes() for name in _ASSETS}

    @app.get("/", include_in_schema=False)
    async def show_page() -> HTMLResponse:
        return HTMLResponse(page)

    @app.get("/static/{name}", include_in_schema=False)
    async def show_asset(name: str) -> Response:
        if name not in assets:
            raise HTTPException(404)
        return Response(assets[name], media_type=_ASSETS[name])


def _add_errors(app: FastAPI) -> None:
    """Every fault is answered as {"detail": its cause}."""

    @app.exception_handler(RequestValidationError)
    async def bad_request(_: Request, error: RequestValidationError) -> JSONResponse:
        causes = (f"{_name(fault['loc'])}: {fault['msg']}" for fault in error.errors())
        return JSONResponse({"detail": "; ".join(causes)}, 422)

    @app.exception_handler(TranslationNeededError)
    async def incomplete(_: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 422)

    @app.exception_handler(InputError)
    @app.exception_handler(OSError)
    async def unavailable(_: Request, error: InputError | OSError) -> JSONResponse:
        note(describe(error))  # the engine, the encoder or the disk, which the operator must mend
        return JSONResponse({"detail": describe(error).removeprefix("error: ")}, 503)


def _name(place: Sequence[object]) -> str:
    """Of a parameter, or else of the request's part."""
    return [part for part in place if isinstance(part, str)][-1]
