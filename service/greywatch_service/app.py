"""Builds the FastAPI application from its parts."""

from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from importlib.metadata import version

from fastapi import FastAPI
from prometheus_client import CollectorRegistry
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from greywatch.detector import Detector
from greywatch.incidents import Policy
from greywatch_service import openapi, routes, swagger
from greywatch_service.access import Gate
from greywatch_service.bodies import Intake
from greywatch_service.classify import ClassifyEndpoint
from greywatch_service.console import routes as console
from greywatch_service.metrics import Metrics
from greywatch_service.models import Models, load_detectors
from greywatch_service.outputs.dispatcher import Outputs
from greywatch_service.reloading import Reloader
from greywatch_service.settings import Settings
from greywatch_service.store.store import Store
from greywatch_service.tokens import Tokens, load_tokens


class _Gated(FastAPI):
    """Middleware would stand behind the framework's own layers, which /classify is spared."""

    gate: Gate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.gate(scope, receive, send)


def create_app(
    settings: Settings,
    detectors: list[Detector] | None = None,
    *,
    tokens: Tokens | None = None,
    reload_all: Callable[[], None] | None = None,
) -> FastAPI:
    """A worker is given `tokens` and `reload_all` by its supervisor.

    The server finds `models`, `metrics`, `reloader` and `intake` in `app.state`, and sets `stopping` there.
    """

    def trouble() -> str | None:
        return "the service is stopping" if app.state.stopping else store.trouble()

    def reload_own() -> None:
        models.replace(load_detectors(settings))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with ExitStack() as running:
            for part in (store, outputs):
                part.start()
                running.callback(part.close)
            running.callback(models.close)
            running.callback(classify.close)
            yield

    tokens = load_tokens(settings) if tokens is None else tokens
    policy = Policy(settings.home_nets, settings.allow)
    registry, intake = CollectorRegistry(), Intake(settings)
    metrics = Metrics(registry, intake, trouble)
    models = Models(detectors or load_detectors(settings), policy, metrics)
    reloader = Reloader(reload_all or reload_own, models, metrics)
    store = Store(settings, policy, registry)
    outputs = Outputs(settings, store.database, registry)
    classify = ClassifyEndpoint(models, intake, store, metrics)

    app = _Gated(
        title="Greywatch",
        summary="Labels network flow records as normal or as a class of attack.",
        version=version("greywatch"),
        openapi_url=None,  # FastAPI's own route keeps its first answer, whoever asks and whatever is reloaded
        lifespan=lifespan,
    )
    app.state.models, app.state.metrics, app.state.reloader = models, metrics, reloader
    app.state.intake, app.state.stopping = intake, False
    app.gate = Gate(partial(FastAPI.__call__, app), classify, tokens, metrics.count_refusal)
    app.router.routes.append(Route("/classify", classify, methods=["POST"]))  # answers other methods with 405
    app.include_router(store.router(models.attacks))
    app.include_router(console.router(settings, models.detectors, store.allow_rules))
    app.include_router(routes.router(models, reloader, metrics, trouble))
    openapi.serve(app, models.detectors)
    swagger.serve(app)
    return app
