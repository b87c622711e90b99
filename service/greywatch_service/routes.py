"""The routes about the service itself: its models, its metrics, its health, and who the caller is."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import PlainTextResponse

from greywatch_service.metrics import Metrics
from greywatch_service.models import ModelList, Models
from greywatch_service.openapi import refused
from greywatch_service.refusals import RETRY_AFTER_SECONDS, Reason
from greywatch_service.reloading import Reloader
from greywatch_service.tokens import Role

PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


def router(
    models: Models, reloader: Reloader, metrics: Metrics, trouble: Callable[[], str | None]
) -> APIRouter:
    """None of these uses the framework's threads, which a database that hangs can use up."""
    routes = APIRouter()
    scraping = ThreadPoolExecutor(1, "metrics")

    @routes.get("/models", summary="The loaded models")
    async def list_models() -> ModelList:
        return models.describe()

    @routes.post(
        "/models/reload",
        summary="Load the models' folders again",
        responses={Reason.invalid.value: refused("A bundle is bad. The old ones still serve.")},
    )
    async def reload_models() -> ModelList:
        """Answers when every worker has them."""
        if problem := await asyncio.to_thread(reloader.attempt):
            raise HTTPException(Reason.invalid.value, problem)
        return models.describe()

    @routes.get("/whoami", summary="The caller's roles")
    async def whoami(request: Request) -> dict[str, list[Role]]:
        return {"roles": [role for role in Role if role in request.auth]}

    @routes.get("/metrics", response_class=PlainTextResponse, summary="Prometheus metrics")
    async def export_metrics() -> PlainTextResponse:
        text = await asyncio.wrap_future(scraping.submit(metrics.text))
        return PlainTextResponse(text, media_type=PROMETHEUS_TEXT)

    @routes.get("/healthz", summary="The process answers")
    async def alive() -> dict[str, str]:
        return {"status": "ok"}

    @routes.get(
        "/readyz",
        summary="Records can be classified and stored",
        responses={
            Reason.unavailable.value: refused("The database is down or full, or the service is stopping.")
        },
    )
    async def ready() -> dict[str, str]:
        if problem := trouble():
            raise HTTPException(Reason.unavailable.value, problem, {"Retry-After": str(RETRY_AFTER_SECONDS)})
        return {"status": "ready"}

    return routes
