import bz2
import gzip
import io
import json
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from fastapi.testclient import TestClient

from greywatch_service import bodies
from greywatch_service.settings import Settings

OCTETS = {"Content-Type": "application/octet-stream"}


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("flows", content)
    return file.getvalue()


def arff(frame):
    attributes = "".join(f"@attribute {name} real\n" for name in frame)
    return f"@relation flows\n{attributes}@data\n{frame.to_csv(header=False, index=False)}"


FILES = {
    "csv": lambda frame: frame.to_csv(sep=";", decimal=","),
    "json": lambda frame: frame.to_json(orient="records"),
    "lines.xz": lambda frame: lzma.compress(frame.to_json(orient="records", lines=True).encode()),
    "arff.bz2": lambda frame: bz2.compress(arff(frame).encode()),
    "csv.zip": lambda frame: zipped(frame.to_csv()),
    "parquet.gz": lambda frame: gzip.compress(frame.to_parquet()),
    "feather": lambda frame: written(frame.to_feather),
    "xlsx": lambda frame: written(frame.to_excel),
}


@pytest.mark.parametrize("write", FILES.values(), ids=FILES)
def test_a_posted_file_is_told_from_its_content(client, examples, write):
    curls_default = {"Content-Type": "application/x-www-form-urlencoded"}
    answer = client.post("/classify", content=write(pd.DataFrame(examples.values())), headers=curls_default)
    assert [result["label"] for result in answer.json()["results"]] == list(examples)


def test_a_compressed_file_needs_no_content_encoding(client, examples):
    body = gzip.compress(json.dumps(examples["DoS"]).encode())
    answer = client.post("/classify", content=body, headers={"Content-Type": "application/json"})
    assert answer.json()["results"][0]["label"] == "DoS"


def test_a_small_file_that_unfolds_past_the_limit_is_refused(make_app):
    # One text, stored once: the sizes that Parquet declares are those of the encoded pages.
    repeated = pa.DictionaryArray.from_arrays(np.zeros(20_000, np.int8), ["x" * 500_000])
    parquet = written(
        lambda file: pyarrow.parquet.write_table(
            pa.table({"a": repeated}), file, store_schema=False, write_statistics=False
        )
    )
    with TestClient(make_app(max_body_mb=1)) as client:
        for body in (parquet, zipped(bytes(2 << 20)), lzma.compress(bytes(2 << 20))):
            assert len(body) < 100_000
            answer = client.post("/classify", content=body, headers=OCTETS)
            assert (answer.status_code, "limit of 1 MB" in answer.json()["detail"]) == (413, True)


@pytest.mark.parametrize("name", ["lines.xz", "csv.zip", "feather", "xlsx"])
def test_a_file_cut_short_is_refused(client, examples, name):
    body = FILES[name](pd.DataFrame(examples.values()))[:-40]
    assert client.post("/classify", content=body, headers=OCTETS).status_code == 400


def test_a_form_upload_is_told_how_to_send_the_file(client):
    answer = client.post("/classify", files={"file": b"a,b\n"})
    assert (answer.status_code, "--data-binary" in answer.json()["detail"]) == (415, True)


def test_values_are_kept_only_beside_a_context(detector, examples):
    def upload(records):
        return bodies.read(json.dumps(records).encode(), None, detector, bodies.Intake(Settings()))

    assert upload([examples["normal"]]).values is None
    values = upload([examples["normal"]] * 20_000 + [examples["U2R"] | {"src_ip": "10.0.0.1"}]).values
    assert (len(values), values[-1, detector.manifest.mask.index("src_bytes")]) == (20_001, 1600)
