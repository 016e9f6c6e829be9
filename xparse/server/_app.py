"""The FastAPI application: its routes, limits and errors."""

import asyncio
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response, StreamingResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from xparse import __version__
from xparse.errors import InputError
from xparse.features.dictionary import Dictionary
from xparse.formats.sentence import Sentence
from xparse.pipeline.parser import Parser
from xparse.pipeline.results import ParseOptions
from xparse.processing import rendering
from xparse.processing.documents import load_json
from xparse.processing.rendering import Renderer, TemplateItem
from xparse.server._schemas import Document, Error, Health, ParsedDocument, ParseQuery
from xparse.server.batching import MAX_BATCH_SIZE, Batcher, WorkerCrashError
from xparse.server.page import format_html, read_static_files
from xparse.server.templates import build_json_template, build_sentence_template

BODY_TIMEOUT_SECONDS = 60
# UTF-8 has 3 bytes for a Han character, so a larger body usually needs several batches.
_MAX_SMALL_BODY_BYTES = 3 * MAX_BATCH_SIZE
_MEDIA_TYPES = {"json": "application/json", "conllu": "text/plain", "html": "text/html"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


def create_app(parser: Parser, batcher: Batcher, max_body_size: int) -> FastAPI:
    """Return the application that parses with `batcher`, whose model is `parser`.

    It rejects a body of more than `max_body_size` bytes.
    """
    app = FastAPI(
        title="xparse",
        version=__version__,
        lifespan=lambda _: batcher.run_batches(),
        docs_url=None,  # both pages load scripts from other hosts
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for error_type in (
        HTTPException,
        RequestValidationError,
        InputError,
        WorkerCrashError,
        ClientDisconnect,
    ):
        app.add_exception_handler(error_type, _build_error_response)
    for path, (content, media_type) in read_static_files().items():
        app.add_route(path, _create_file_endpoint(content, media_type), include_in_schema=False)

    @app.get("/health")
    async def get_health() -> Health:
        return Health(status="ok", version=__version__)

    @app.post("/parse", **_describe_parse_route(max_body_size))
    async def parse_documents(request: Request, query: Annotated[ParseQuery, Query()]) -> Response:
        """Parse one document or a list. In a JSON list, an invalid document gets an `error`."""
        renderer = _build_renderer(query)
        renderer.validate_options(parser, needs_text=True)
        body, media_type = await _read_body(request, max_body_size), _MEDIA_TYPES[query.format]
        if len(body) * query.k_best > _MAX_SMALL_BODY_BYTES:
            items = await asyncio.to_thread(_build_template, body, query)
            parts = batcher.render_items(renderer, items, is_large=True)
            return StreamingResponse(parts, headers=_HEADERS, media_type=media_type)
        parts = batcher.render_items(renderer, _build_template(body, query), is_large=False)
        content = b"".join([part async for part in parts])
        return Response(content, headers=_HEADERS, media_type=media_type)

    return app


def _describe_parse_route(max_body_size: int) -> dict[str, Any]:
    """Return the OpenAPI arguments of `POST /parse`, which reads and writes its bodies itself."""
    document = Document.model_json_schema()
    body_schema = {"anyOf": [document, {"type": "array", "items": document}]}
    text_content = {"schema": {"type": "string"}}
    errors = {
        400: "The body is not JSON in UTF-8.",
        408: f"The body did not arrive in {BODY_TIMEOUT_SECONDS} seconds.",
        413: f"The body is over {max_body_size} bytes.",
        422: "An option or a document is invalid.",
    }
    request_body = {"required": True, "content": {"application/json": {"schema": body_schema}}}
    return {
        "response_model": ParsedDocument | list[ParsedDocument | Error],
        "responses": {200: {"content": {"text/plain": text_content, "text/html": text_content}}}
        | {status: {"model": Error, "description": text} for status, text in errors.items()},
        "openapi_extra": {"requestBody": request_body},
    }


def _create_file_endpoint(content: str, media_type: str) -> Callable[[Request], Response]:
    return lambda _: Response(content, headers=_HEADERS, media_type=media_type)


def _build_renderer(query: ParseQuery) -> Renderer:
    conll = rendering.format_conll_with_offsets if query.offsets else rendering.format_conll
    formatters: dict[str, Callable[[Sentence], str]]
    formatters = {"json": rendering.format_json, "conllu": conll, "html": format_html}
    entries = query.dictionary
    options = ParseOptions(
        confidence=query.confidence or query.format == "json",
        k_best=query.k_best,
        dictionary=Dictionary.from_lines(entries, "dictionary") if entries else None,
        merge_affixes=query.merge_affixes,
        whole_words=query.whole_words,
        enhanced=query.enhanced,
    )
    return Renderer(options, formatters[query.format])


async def _read_body(request: Request, max_size: int) -> bytearray:
    """Return the body of `request`. Stop reading as soon as it is known to exceed `max_size`."""
    too_large = HTTPException(413, f"the request body is over the limit of {max_size} bytes")
    if int(request.headers.get("Content-Length", 0)) > max_size:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
            async for part in request.stream():
                body += part
                if len(body) > max_size:
                    raise too_large
    except TimeoutError:
        message = f"the request body did not arrive in {BODY_TIMEOUT_SECONDS} seconds"
        raise HTTPException(408, message, {"Connection": "close"}) from None
    return body


def _build_template(body: bytearray, query: ParseQuery) -> Iterator[TemplateItem]:
    """Return the items of the response to the JSON `body`, in the format of `query`."""
    try:
        value = load_json(body.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise HTTPException(400, f"not utf-8 text at byte {error.start}") from None
    except InputError as error:
        raise HTTPException(400, str(error)) from None
    text_options = {"wrapped": query.wrapped, "ignore_spaces": query.ignore_spaces}
    if query.format == "json":
        return build_json_template(value, **text_options)
    is_conllu = query.format == "conllu"
    return build_sentence_template(value, has_document_comments=is_conllu, **text_options)


async def _build_error_response(_: Request, error: Exception) -> Response:
    """Return `error` as `{"error": message}`."""
    status, message, headers = 500 if isinstance(error, WorkerCrashError) else 422, str(error), None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        message = "; ".join(f"{item['loc'][1]}: {item['msg']}" for item in error.errors())
    content = rendering.encode_output([rendering.dump_json({"error": message})])
    return Response(content, status, headers, "application/json")
