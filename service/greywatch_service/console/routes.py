"""The console's routes: the page, its files, and POST /analyze."""

from collections.abc import Callable, Sequence
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import FileResponse, Response

from greywatch import live
from greywatch.detector import Detector
from greywatch_service.console.analyst import Analyst
from greywatch_service.openapi import refused
from greywatch_service.refusals import Reason, Refusal
from greywatch_service.settings import Settings

STATIC = Path(__file__).with_name("static")
# Named here because the system's own table may call a script plain text, which no browser runs as a module.
MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",  # an upgrade must not leave old modules beside new ones
}
RAW_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}
REFUSALS = {
    Reason.unreadable: "The file is no capture or flow log, or is damaged from its start.",
    Reason.unknown_model: "There is no such model.",
    Reason.timeout: "The file came too slowly.",
    Reason.too_large: "The file is over the limit of size or of time.",
    Reason.unavailable: "Another file is being analysed, or the service lacks room.",
}


def router(
    settings: Settings,
    detectors: Callable[[], Sequence[Detector]],
    allow_rules: Callable[[], Sequence[str]],
) -> APIRouter:
    routes = APIRouter()
    analyst = Analyst(settings, allow_rules)
    files = {
        path.relative_to(STATIC).as_posix(): path for path in STATIC.rglob("*") if path.suffix in MEDIA_TYPES
    }

    @routes.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(STATIC / "index.html", media_type="text/html", headers=HEADERS)

    @routes.get("/console/{name:path}", include_in_schema=False)
    async def static_file(name: str) -> FileResponse:
        if name not in files:
            raise HTTPException(404, "the console has no such file")
        return FileResponse(files[name], media_type=MEDIA_TYPES[files[name].suffix], headers=HEADERS)

    @routes.get("/analyze", summary="The size limit and the default model of POST /analyze")
    async def terms() -> dict[str, int | str]:
        return {"max_mb": settings.max_capture_mb, "model": _chosen(detectors(), None).name}

    @routes.post(
        "/analyze",
        summary="The incidents in one capture or flow log",
        openapi_extra=RAW_BODY,
        responses={reason.value: refused(text) for reason, text in REFUSALS.items()},
    )
    async def analyze(request: Request, model: str | None = None) -> Response:
        """Nothing is stored, counted or notified. `model` is by default the first of the `live` schema."""
        try:
            report = await analyst.analyze(request, _chosen(detectors(), model))
        except Refusal as refusal:
            headers = {name.decode(): value.decode() for name, value in refusal.headers}
            raise HTTPException(refusal.reason.value, str(refusal), headers) from None
        return Response(report, media_type="application/json")

    return routes


def _chosen(detectors: Sequence[Detector], name: str | None) -> Detector:
    if name is None:
        return min(detectors, key=lambda detector: detector.manifest.schema.name != live.SCHEMA.name)
    for detector in detectors:
        if detector.name == name:
            return detector
    names = ", ".join(detector.name for detector in detectors)
    raise Refusal(Reason.unknown_model, f'no model "{name[:100]}"; there is {names}')
