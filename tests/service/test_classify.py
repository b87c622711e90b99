import gzip
import json
import re

import pandas as pd
import pyarrow as pa
import pytest
from fastapi.testclient import TestClient

from greywatch.records import ipc

ZERO = {"flows": 0, "DoS": 0, "Probe": 0, "R2L": 0, "U2R": 0}
ARROW = {"Content-Type": ipc.MEDIA_TYPE}


def labels(response):
    assert response.status_code == 200, response.text
    return [result["label"] for result in response.json()["results"]]


def arrow(records, **options):
    table, sink = pa.Table.from_pylist(records), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def test_one_record_gets_the_documented_answer(client, examples):
    answer = client.post("/classify", json=examples["DoS"]).json()
    assert answer == {
        "model": "kdd99",
        "results": [{"label": "DoS", "confidence": pytest.approx(1, abs=0.05)}],
    }


@pytest.mark.parametrize("copies", [1, 4000])
@pytest.mark.parametrize(
    ("headers", "write"),
    [
        ({"Content-Type": "application/json; charset=utf-8"}, json.dumps),
        ({"Content-Type": "application/x-www-form-urlencoded"}, json.dumps),
        ({}, lambda records: json.dumps({"records": records})),
        ({"Content-Type": "application/x-ndjson"}, lambda records: "\n".join(map(json.dumps, records))),
        ({"Content-Type": "text/csv"}, lambda records: pd.DataFrame(records).to_csv()),
        (
            {"Content-Type": "text/csv"},
            lambda records: pd.DataFrame(records).to_csv(header=False, index=False),
        ),
        (ARROW, arrow),
        (ARROW, lambda records: arrow(records, compression="zstd")),
        ({"Content-Encoding": "gzip"}, lambda records: gzip.compress(json.dumps(records).encode(), 1)),
        (
            {"Content-Encoding": "zstd"},
            lambda records: pa.compress(json.dumps(records).encode(), "zstd", asbytes=True),
        ),
    ],
)
def test_every_form_is_answered_in_order_and_counted(client, counters, examples, headers, write, copies):
    assert counters(client) == ZERO
    response = client.post("/classify", content=write(list(examples.values()) * copies), headers=headers)
    assert labels(response) == list(examples) * copies
    assert counters(client) == dict.fromkeys(ZERO, copies) | {"flows": 5 * copies}


def test_no_records_is_no_error(client):
    assert (
        labels(client.post("/classify", json=[]))
        == labels(client.post("/classify", json={"records": []}))
        == []
    )


def test_probabilities_come_on_request(client, examples):
    (result,) = client.post("/classify?probabilities=true&model=kdd99", json=examples["Probe"]).json()[
        "results"
    ]
    assert list(result["probabilities"]) == list(examples)
    assert result["probabilities"]["Probe"] == result["confidence"]
    assert sum(result["probabilities"].values()) == pytest.approx(1, abs=1e-5)


def test_accept_chooses_arrow(client, examples):
    response = client.post("/classify", json=list(examples.values()), headers={"Accept": ipc.MEDIA_TYPE})
    table = pa.ipc.open_stream(response.content).read_all()
    assert (table.column_names, table["label"].to_pylist()) == (["label", "confidence"], list(examples))
    declined = {"Accept": f"{ipc.MEDIA_TYPE};q=0.5, application/json"}
    assert labels(client.post("/classify", json=examples["DoS"], headers=declined)) == ["DoS"]


def test_an_unseen_service_is_classified(client, examples):
    assert labels(client.post("/classify", json=examples["DoS"] | {"service": "quic", "note": [1]})) == [
        "DoS"
    ]


@pytest.mark.parametrize("value", [-3, "many", None, float("nan"), float("inf"), {"a": 1}])
def test_a_bad_record_gets_422_and_nothing_is_counted(client, counters, examples, value):
    response = client.post(
        "/classify", content=json.dumps([examples["DoS"], examples["DoS"] | {"src_bytes": value}])
    )
    assert response.status_code == 422
    assert (response.json()["record"], response.json()["field"]) == (1, "src_bytes")
    assert response.json()["detail"].startswith('record 1: "src_bytes" is ')
    assert counters(client) == ZERO


def test_the_fields_that_models_lists_are_exactly_the_needed_ones(client, examples):
    (model,) = client.get("/models").json()["models"]
    assert (model["name"], model["device"]) == ("kdd99", "cpu")
    needed = {name: examples["DoS"][name] for name in model["fields"]}
    assert labels(client.post("/classify", json=needed)) == ["DoS"]
    for absent in needed:
        response = client.post("/classify", json={name: needed[name] for name in needed if name != absent})
        assert (response.status_code, response.json()["field"]) == (422, absent)


@pytest.mark.parametrize(
    ("query", "headers", "body", "status"),
    [
        ("?model=other", {}, b"[]", 404),
        ("?probabilities=perhaps", {}, b"[]", 422),
        ("", {"Content-Type": "image/png"}, b"[]", 415),
        ("", {"Content-Encoding": "br"}, b"[]", 415),
        ("", {"Content-Encoding": "gzip"}, b"[]", 400),
        ("", {"Idempotency-Key": "k" * 201}, b"[]", 400),
        ("", {}, b"", 400),
        ("", {}, b"null", 422),
        ("", {}, b'{"a": ' + b"[" * 2_000_000, 400),
        ("", ARROW, b"", 400),
        ("", ARROW, b"not arrow", 400),
        ("", {"Content-Type": "text/csv"}, b"\xff\xfe\0", 400),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_refused_with_a_reason(client, query, headers, body, status):
    response = client.post(f"/classify{query}", content=body, headers=headers)
    assert response.status_code == status
    assert response.json()["detail"]


def test_the_body_limit_holds_however_the_body_is_packed(make_app, counters, examples):
    records = [examples["DoS"]] * 5000
    text = json.dumps(records).encode()
    with TestClient(make_app(max_body_mb=1)) as client:
        for content, headers in [
            (text, {}),
            (iter([text]), {}),
            (gzip.compress(text), {"Content-Encoding": "gzip"}),
            (arrow(records, compression="lz4"), ARROW),
        ]:
            response = client.post("/classify", content=content, headers=headers)
            assert (response.status_code, "limit of 1 MB" in response.text) == (413, True)
        assert counters(client) == ZERO


def test_too_many_records_are_refused(make_app, examples):
    with TestClient(make_app(max_records=4)) as client:
        assert client.post("/classify", json=list(examples.values())).status_code == 413
        assert (
            client.post("/classify", content=arrow(list(examples.values())), headers=ARROW).status_code == 413
        )


def test_the_docs_page_stands_alone_and_its_examples_work(client):
    assert "https://" not in client.get("/docs").text
    content = client.get("/openapi.json").json()["paths"]["/classify"]["post"]["requestBody"]["content"]
    for media_type in ("application/json", "application/x-ndjson", "text/csv"):
        example = content[media_type]["example"]
        body = example if isinstance(example, str) else json.dumps(example)
        assert labels(client.post("/classify", content=body, headers={"Content-Type": media_type})) == [
            "normal"
        ]


def test_the_probes_answer(client):
    assert [client.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]


def test_every_reference_in_the_openapi_document_resolves_and_errors_are_sentences(client):
    response = client.get("/openapi.json")
    referred = set(re.findall(r'"#/components/schemas/(\w+)"', response.text))
    assert {"Answer", "Page", "Refusal"} <= referred <= set(response.json()["components"]["schemas"])
    invalid = response.json()["paths"]["/incidents"]["get"]["responses"]["422"]
    assert invalid["content"]["application/json"]["schema"] == {"$ref": "#/components/schemas/Refusal"}
