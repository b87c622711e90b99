"""Describes what FastAPI cannot see: /classify, from the loaded models' schemas, and who may call what."""

import copy
from collections.abc import Callable
from typing import Any

import msgspec
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from greywatch.detector import Detector
from greywatch.records import ipc
from greywatch.schema import Field
from greywatch_service.access import NEVER_REFUSED, roles_for
from greywatch_service.answers import Answer
from greywatch_service.refusals import Reason
from greywatch_service.store.incidents import Listed, Page
from greywatch_service.tokens import Role

Json = dict[str, Any]

JSON_TYPES = {
    "number": ["number"],
    "integer": ["integer"],
    "boolean": ["integer", "boolean"],
    "category": ["string"],
    "time": ["string", "number"],
    "address": ["string"],
}
REFUSALS = {
    Reason.unreadable: "The body is not what its Content-Type says, or is nested too deep.",
    Reason.unknown_model: "No loaded model has that name.",
    Reason.timeout: "The body took too long to arrive.",
    Reason.too_large: "The body is past a limit. Send it in parts.",
    Reason.unsupported_type: "The Content-Type or Content-Encoding is not an accepted one.",
    Reason.invalid: "A record breaks the schema. `record` is its index, from 0.",
    Reason.unavailable: "The service is overloaded or its database is down. Retry-After says when to retry.",
}
# What FastAPI cannot tell from the routes' signatures.
NOT_FOUND = {
    "/incidents/{id}": "There is no such incident; it may have expired, or been withdrawn.",
    "/allow/{id}": "There is no such rule.",
}
DOWNLOADS = {"/incidents.csv": "text/csv", "/flows": "application/x-ndjson"}
REFUSAL = {
    "type": "object",
    "required": ["detail"],
    "properties": {
        "detail": {"type": "string"},
        "record": {"type": "integer"},
        "field": {"type": ["string", "null"]},
    },
}
ANY_FILE = "Any of the other forms, Parquet, an Arrow file, a workbook or ARFF; compressed or not."
BINARY = {"schema": {"type": "string", "format": "binary"}}


def refused(description: str) -> Json:
    return {"description": description, "content": {"application/json": {"schema": _ref("Refusal")}}}


def serve(app: FastAPI, detectors: Callable[[], list[Detector]]) -> None:
    """Adds /openapi.json. A model's example is drawn from its data, so only readers get it."""

    @app.get("/openapi.json", include_in_schema=False)
    async def describe(request: Request) -> JSONResponse:
        document = copy.deepcopy(app.openapi())
        _add_answers(document)
        _add_classify(document, detectors() if Role.read in request.auth else [])
        _add_access(document)
        return JSONResponse(document)


def _add_answers(document: Json) -> None:
    """The answers that msgspec writes, and errors as they really are: a sentence, not FastAPI's list."""
    _, written = msgspec.json.schema_components([Answer, Page, Listed], ref_template=_ref("{name}")["$ref"])
    schemas, paths = document["components"]["schemas"], document["paths"]
    schemas.update(written, Refusal=REFUSAL)
    del schemas["HTTPValidationError"], schemas["ValidationError"]

    def responses(method: str, path: str) -> Json:
        found: Json = paths[path][method]["responses"]
        return found

    responses("get", "/incidents")["200"]["content"] = {"application/json": {"schema": _ref("Page")}}
    for method in ("get", "patch"):
        responses(method, "/incidents/{id}")["200"]["content"] = {
            "application/json": {"schema": _ref("Listed")}
        }
    for path, media_type in DOWNLOADS.items():
        responses("get", path)["200"]["content"] = {media_type: {"schema": {"type": "string"}}}
    responses("delete", "/allow/{id}")["409"] = refused("The rule is from --allow.")
    responses("delete", "/sensors")["404"] = refused("There is no such sensor.")
    for path, operations in paths.items():
        for operation in operations.values():
            answers = operation["responses"]
            if answers.get("422", {}).get("description") == "Validation Error":
                answers["422"] = refused("A parameter or the body is not valid.")
            if path in NOT_FOUND:
                answers["404"] = refused(NOT_FOUND[path])
            if "application/json" in operation.get("requestBody", {}).get("content", ()):
                answers["400"] = refused("The body cannot be read.")
                answers["413"] = refused("The body is past the limit.")
            if path not in NEVER_REFUSED:
                answers.setdefault("503", refused(REFUSALS[Reason.unavailable]))


def _add_access(document: Json) -> None:
    scheme = {"type": "http", "scheme": "bearer", "description": "Needed once the service has tokens."}
    document["components"]["securitySchemes"] = {"token": scheme}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            if roles := roles_for(method.upper(), path):
                operation["security"] = [{"token": []}]
                operation["responses"] |= {
                    "401": refused("There is no token, or it is not one of this service's."),
                    "403": refused(
                        f"The token lacks the role {' or '.join(sorted(roles))}; "
                        "or the service has no tokens, and the request is not local."
                    ),
                }


def _add_classify(document: Json, detectors: list[Detector]) -> None:
    records = {f"Record{number or ''}": _record(detector) for number, detector in enumerate(detectors)}
    records = records or {"Record": {"type": "object", "description": "The read token shows its fields."}}
    document["components"]["schemas"].update(records)
    operation = {
        "summary": "Label flow records",
        "description": 'One record, an array, or `{"records": [...]}`. A refused request counts nothing.',
        "operationId": "classify",
        "parameters": _parameters(detectors),
        "requestBody": {
            "required": True,
            "content": _content(
                {"anyOf": list(map(_ref, records))}, detectors[0].manifest.example if detectors else None
            ),
        },
        "responses": {
            "200": {
                "description": "The verdicts; as an Arrow stream when Accept asks for one.",
                "content": {"application/json": {"schema": _ref("Answer")}, ipc.MEDIA_TYPE: BINARY},
            },
            **{str(reason.value): refused(text) for reason, text in REFUSALS.items()},
        },
    }
    document["paths"] = {"/classify": {"post": operation}, **document["paths"]}


def _ref(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _parameters(detectors: list[Detector]) -> list[Json]:
    names = {"enum": [detector.name for detector in detectors]} if detectors else {}
    return [
        {"name": "model", "in": "query", "schema": {"type": "string", **names}},
        {"name": "probabilities", "in": "query", "schema": {"type": "boolean", "default": False}},
        {
            "name": "explain",
            "in": "query",
            "description": "Adds how much each field weighed in each verdict.",
            "schema": {"type": "boolean", "default": False},
        },
        {
            "name": "Idempotency-Key",
            "in": "header",
            "description": "A request that repeats a key is answered but not counted again.",
            "schema": {"type": "string", "pattern": "^[ -~]{1,200}$"},
        },
    ]


def _content(record: Json, example: Json | None) -> Json:
    array = {"type": "array", "items": record}
    envelope = {"type": "object", "required": ["records"], "properties": {"records": array}}
    content: Json = {
        "application/json": {"schema": {"anyOf": [record, array, envelope]}},
        "application/x-ndjson": {"schema": {"type": "string"}},
        "text/csv": {"schema": {"type": "string"}},
        ipc.MEDIA_TYPE: BINARY,
        "application/octet-stream": {"schema": BINARY["schema"] | {"description": ANY_FILE}},
    }
    if example:
        content["application/json"]["example"] = example
        content["application/x-ndjson"]["example"] = msgspec.json.encode(example).decode() + "\n"
        content["text/csv"]["example"] = f"{','.join(example)}\n{','.join(map(str, example.values()))}\n"
    return content


def _record(detector: Detector) -> Json:
    mask = detector.manifest.mask
    fields = (*detector.manifest.schema.fields, *detector.reader.rules.context)
    return {
        "title": f"Record for {detector.name}",
        "type": "object",
        "required": list(mask),
        "properties": {
            field.name: _property(field, field.nullable or field.name not in mask) for field in fields
        },
    }


def _property(field: Field, nullable: bool) -> Json:
    low, high = (0, 1) if field.kind == "boolean" else (field.low, field.high)
    described = {
        "type": JSON_TYPES[field.kind] + ["null"] * nullable,
        "description": field.meaning or None,
        "minimum": low,
        "maximum": high,
        "enum": [*field.values, *[None] * nullable] if field.values else None,
    }
    return {key: value for key, value in described.items() if value is not None}
