"""The HTTP routes that read and change the store."""

import logging
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import StreamingResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field
from sqlalchemy import Connection, Row

from greywatch.errors import GreywatchError
from greywatch.incidents.flat import CSV_COLUMNS, flat
from greywatch.incidents.incident import images_of
from greywatch.spreadsheet import cell
from greywatch_service.refusals import RETRY_AFTER_SECONDS, Reason
from greywatch_service.store import incidents, records, search, triage
from greywatch_service.store.allowances import AllowList, NewRule, Rule
from greywatch_service.store.database import Database, StoreError
from greywatch_service.store.incidents import ENDED, Status
from greywatch_service.store.search import LARGEST_PAGE, Filters
from greywatch_service.store.sensors import Heartbeat, Sensor, Sensors
from greywatch_service.store.traffic import KEPT_MINUTES, Series, Traffic

log = logging.getLogger(__name__)

COLUMNS = (*CSV_COLUMNS, "model", "sensor", "status")
LARGEST_BODY = 16 << 10
UNKNOWN_FILTER = f"there is no such filter; there are {', '.join(Filters.model_fields)}"

Attacks = Callable[[], Collection[str]]


class Paging(Filters):
    cursor: str | None = Field(None, description="The `next` of the page before.")
    limit: int = Field(100, ge=1, le=LARGEST_PAGE)


class Triage(BaseModel):
    status: Status


class _Route(APIRoute):
    """Bounds the body, and gives every error as a status and one sentence in `detail`."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                return await handle(_bounded(request))
            except StoreError as error:
                log.error("%s", error)
                headers = {"Retry-After": str(RETRY_AFTER_SECONDS)}
                detail = "the database cannot be used just now"
                raise HTTPException(Reason.unavailable.value, detail, headers) from None
            except GreywatchError as error:
                raise HTTPException(Reason.invalid.value, str(error)) from None
            except RequestValidationError as error:
                first = error.errors()[0]
                name = [part for part in first["loc"] if isinstance(part, str)][-1]
                problem = UNKNOWN_FILTER if first["type"] == "extra_forbidden" else first["msg"]
                raise HTTPException(Reason.invalid.value, f"{name[:100]!r}: {problem}") from None

        return guarded


def _bounded(request: Request) -> Request:
    size = 0

    async def receive() -> Any:
        nonlocal size
        message = await request.receive()
        size += len(message.get("body", b""))
        if size > LARGEST_BODY:
            raise HTTPException(Reason.too_large.value, f"the body is over {LARGEST_BODY:,} bytes")
        return message

    return Request(request.scope, receive)


def of_incidents(database: Database) -> APIRouter:
    router = APIRouter(route_class=_Route)

    @router.get("/incidents", summary="Incidents, newest first")
    def list_incidents(query: Annotated[Paging, Query()]) -> Response:
        with database.reading() as connection:
            rows, following = search.page(connection, query, query.cursor, query.limit)
        return _json({"incidents": list(map(_listed, rows)), "next": following})

    @router.get("/incidents.csv", summary="Every matching incident, as CSV", response_class=StreamingResponse)
    def export_incidents(filters: Annotated[Filters, Query()]) -> Response:
        pages = ("".join(map(_line, rows)).encode() for rows in search.every(database, filters))
        return _download("incidents.csv", "text/csv", pages, head=",".join(COLUMNS).encode() + b"\n")

    @router.get("/incidents/{id}", summary="One incident, with the images of its samples")
    def show_incident(id: str) -> Response:
        with database.reading() as connection:
            return _whole(connection, id)

    @router.patch("/incidents/{id}", summary="Acknowledge an incident, close it, or mark it as false")
    def triage_incident(id: str, change: Triage) -> Response:
        with database.writing() as connection:
            triage.set_status(connection, _found(connection, id), change.status, int(time.time()))
            return _whole(connection, id)

    @router.get(
        "/flows", summary="Marked incidents' records, for `greywatch learn`", response_class=StreamingResponse
    )
    def export_flows(filters: Annotated[Filters, Query()]) -> Response:
        filters.status = filters.status or ["false"]
        if not set(filters.status) <= set(ENDED):
            raise GreywatchError('"status" must be false or closed: only those incidents have their flows')
        rows = chain.from_iterable(search.every(database, filters))
        lines = chain.from_iterable(records.export(database, row.id, bool(filters.model)) for row in rows)
        return _download("flows.jsonl", "application/x-ndjson", lines)

    return router


def of_allow_list(allowed: AllowList, attacks: Attacks) -> APIRouter:
    router = APIRouter(route_class=_Route)

    @router.get("/allow", summary="The allow-list")
    def list_rules() -> dict[str, list[Rule]]:
        return {"rules": allowed.refresh()}

    @router.post("/allow", summary="Keep some flows out of incidents", status_code=201)
    def add_rule(rule: NewRule) -> Rule:
        return allowed.add(rule, attacks())

    @router.delete("/allow/{id}", summary="Delete a rule", status_code=204)
    def delete_rule(id: str) -> None:
        if allowed.remove(id):
            return
        if any(rule.id == id for rule in allowed.fixed):
            raise HTTPException(409, "this rule is from --allow; start the service without it")
        raise HTTPException(404, "there is no such rule")

    return router


def of_activity(sensors: Sensors, traffic: Traffic, attacks: Attacks) -> APIRouter:
    router = APIRouter(route_class=_Route)

    @router.get("/traffic", summary="Flows and alerts over time")
    def show_traffic(minutes: Annotated[int, Query(ge=1, le=KEPT_MINUTES)] = 60) -> Series:
        return traffic.series(minutes, attacks())

    @router.get("/sensors", summary="The sensors that have been heard from")
    def list_sensors() -> dict[str, list[Sensor]]:
        with suppress(StoreError):
            sensors.flush()
        return {"sensors": sensors.listed()}

    @router.delete("/sensors", summary="Forget a sensor that is out of use", status_code=204)
    def forget_sensor(name: str) -> None:
        if not sensors.forget(name):
            raise HTTPException(404, "there is no such sensor")

    @router.post("/heartbeat", summary="A sensor says that it runs", status_code=204)
    def hear_sensor(beat: Heartbeat) -> None:
        sensors.hear(beat)

    return router


def _found(connection: Connection, name: str) -> Row[Any]:
    if row := incidents.find(connection, name):
        return row
    raise HTTPException(404, "there is no such incident; it may have expired, or been withdrawn")


def _listed(row: Row[Any]) -> msgspec.Raw:
    return msgspec.Raw(f'{row.document[:-1]},"status":"{row.status}"}}')


def _whole(connection: Connection, name: str) -> Response:
    row = _found(connection, name)
    images = images_of(msgspec.msgpack.decode(row.pictures))
    return _json(msgspec.json.decode(_listed(row)) | {"images": images})


def _line(row: Row[Any]) -> str:
    fields = flat(incidents.decode(row.document)) | {"status": row.status}
    return ",".join("" if fields[name] is None else cell(str(fields[name])) for name in COLUMNS) + "\n"


def _json(content: object) -> Response:
    return Response(msgspec.json.encode(content), media_type="application/json")


def _download(name: str, media_type: str, parts: Iterator[bytes], head: bytes = b"") -> Response:
    """The first part is made before the answer starts, so that an error in it still has its status."""
    content: Iterable[bytes] = chain([head + next(parts, b"")], parts)
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(content, headers=headers, media_type=media_type)
