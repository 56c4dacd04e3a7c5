"""The routes for people."""

import base64
from typing import Annotated, Any, Literal

import jinja2
from fastapi import APIRouter, Body, Query, Response
from fastapi.responses import HTMLResponse

from jaxfew.service.review import teaching, views
from jaxfew.service.review.station import Station

_CLASS_KEYS = "1234567890abcdefghilmopqstvwxyz"  # The page itself uses j, k, n, r and u.
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; frame-ancestors 'none'; form-action 'none'",
    "Cache-Control": "no-store",
}
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("jaxfew.server"), autoescape=True, trim_blocks=True
)
_templates.filters["base64"] = lambda content: base64.b64encode(content).decode()

View = Literal["review", "label", "examples"]
Key = Annotated[str, Body(pattern="^[0-9a-f-]{1,80}$", embed=True)]


def _html(template: str, **content: Any) -> Response:
    page = _templates.get_template(template).render(content)
    return HTMLResponse(page.encode(errors="backslashreplace"), headers=_HEADERS)


def routes(station: Station) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    def status(view: View) -> dict[str, Any]:
        """The page offers to show itself again when the `revision` is no longer its own."""
        busy, revision = station.is_busy, station.model.version
        cases = views.to_label(station) if view == "label" else views.to_review(station)
        if view != "examples":
            revision = str(hash(tuple(case.key for case in cases[: views.PAGE])))
        return {
            "view": view,
            "cases": cases,
            "revision": revision,
            "station": station,
            "busy": busy,
            "standing": views.standing(station),
            "warnings": views.warnings(station),
            "change": views.last_change(station),
        }

    @router.get("/")
    def page(view: View | None = None, page: Annotated[int, Query(ge=1)] = 1) -> Response:
        view = view or ("review" if station.model.version else "label")
        station.wake(labelling=view == "label")
        content, task = status(view), station.model.task
        choices = teaching.choices(task, station.marks.waiting())
        return _html(
            "page.html",
            **content,
            page=views.training_examples(station, page)
            if view == "examples"
            else views.cards(station, content["cases"], page),
            facts=task.describe() if view == "examples" and task.model.is_fitted else [],
            choices=choices,
            keys="gf" if choices.kind == "verdict" else _CLASS_KEYS,
        )

    @router.get("/status")
    def status_alone(view: View) -> Response:
        return _html("status.html", **status(view))

    @router.post("/mark", status_code=204)
    def mark(key: Key, label: Annotated[str, Body(max_length=200)]) -> None:
        station.mark(key, label)

    @router.post("/remove", status_code=204)
    def remove(key: Key, position: Annotated[int, Body(ge=0)]) -> None:
        station.remove(key, position)

    @router.post("/undo", status_code=204)
    def undo(key: Key) -> None:
        station.undo(key)

    return router
