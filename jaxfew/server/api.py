"""The routes for programs."""

import codecs
from pathlib import Path
from typing import Any

import pydantic
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from pydantic_core import to_json
from starlette.background import BackgroundTask

from jaxfew.estimators.base import TakesFiles
from jaxfew.estimators.tables.estimator import TableEstimator
from jaxfew.service import formats
from jaxfew.service.review import answering
from jaxfew.service.review.recent import window_of
from jaxfew.service.review.station import Station
from jaxfew.service.watching import Loaded

MOST_ROWS = 100_000
_SMALL_BYTES = 4096  # So few rows are judged in about the time that a change of threads takes.
_Cells = dict[str, str | int | float | None]


class Rows(pydantic.BaseModel):
    rows: list[_Cells] = pydantic.Field(min_length=1, max_length=MOST_ROWS, fail_fast=True)


class Answer(pydantic.BaseModel):
    predictions: list[_Cells] = pydantic.Field(description="The fields of `jaxfew predict`.")
    notes: list[str]


_BYTES = {"schema": {"type": "string", "format": "binary"}}
_BODIES = {"application/json": {"schema": Rows.model_json_schema()}}
_BODIES |= dict.fromkeys(("text/csv", "image/*", "application/octet-stream"), _BYTES)
_QUERY = {"name": "What to call a file.", "decimal": "The decimal mark of a CSV."}
# The route reads these itself, since declared parameters would add a sixth to its time.
_DESCRIPTION = {
    "requestBody": {"required": True, "content": _BODIES},
    "parameters": [
        {"name": name, "in": "query", "description": text, "schema": {"type": "string"}}
        for name, text in _QUERY.items()
    ],
}


def _rows(body: bytes) -> list[_Cells]:
    try:
        return Rows.model_validate_json(body).rows
    except pydantic.ValidationError as error:
        raise RequestValidationError(error.errors()) from error


def routes(station: Station, scratch: Path) -> APIRouter:
    router = APIRouter()

    def loaded(status: int = 409) -> Loaded:
        if not (model := station.model).version:
            raise HTTPException(status, "there is no model yet; label two classes on the page")
        return model

    def answer(body: bytes, media_type: str, name: str, decimal: str | None) -> Response:
        task, upload = (model := loaded()).task, None
        text = body.removeprefix(codecs.BOM_UTF8)  # Windows programs often write one.
        is_json = media_type == "application/json" or text[:100].lstrip().startswith(b"{")
        if not body:
            raise HTTPException(422, "the body is empty")
        if isinstance(task.model, TakesFiles):
            if media_type in ("application/json", "text/csv", "multipart/form-data"):
                raise HTTPException(415, "this model takes one file's bytes as the whole body")
            found, upload = answering.of_file(task, body, name, media_type, scratch)
        elif media_type.startswith(("image/", "video/", "multipart/")):
            raise HTTPException(415, "this model takes rows, as JSON or as CSV")
        elif is_json:
            found = answering.of_records(task, _rows(text))
        else:
            found = answering.of_csv(task, body, decimal, scratch)
        content = {"predictions": formats.predictions_as_records(found), "notes": found.notes}
        response = Response(to_json(content, inf_nan_mode="null"), media_type="application/json")
        if upload:  # Its pictures are drawn once the client has its answer.
            response.background = BackgroundTask(station.recent.add, model, found, upload)
        else:
            station.recent.add(model, found)
        return response

    @router.post("/predict", response_model=Answer, openapi_extra=_DESCRIPTION)
    async def predict(request: Request) -> Response:
        """Judge rows or one file. For a model with a window, the rows are each other's history."""
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().casefold()
        query = request.query_params
        given = await request.body(), media_type, query.get("name", "")[-255:], query.get("decimal")
        is_small = media_type == "application/json" and len(given[0]) < _SMALL_BYTES
        return answer(*given) if is_small else await run_in_threadpool(answer, *given)

    @router.get("/health")
    async def health() -> dict[str, str]:
        """Whether a model is ready. Its `version` changes with the file."""
        return {"status": "ok", "version": loaded(503).version, "problem": station.file.problem}

    @router.get("/info")
    def info() -> dict[str, Any]:
        """What the model takes, and what `jaxfew info` says of it."""
        task = (model := loaded()).task
        summary = task.summary()
        return {
            "task": task.name,
            "version": model.version,
            "columns": task.model.roles_ if isinstance(task.model, TableEstimator) else None,
            "window": window_of(task),
            "examples": len(task.model.list_examples().names),
            "summary": [*summary.inputs, *summary.facts],
        }

    return router
