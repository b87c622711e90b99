import csv
import gzip
import io
import json
import subprocess
import sys

import pandas as pd
import pytest
from scapy.layers.inet import IP, TCP
from scapy.utils import wrpcap

from greywatch import runtimes
from greywatch.bundle import SUFFIXES, load_bundle, save_bundle
from greywatch.cli import classify
from greywatch.cli.options import Device
from greywatch.runtimes import pytorch


@pytest.fixture
def flows(examples, tmp_path):
    pd.DataFrame(examples.values()).to_csv(tmp_path / "flows.csv", index=False)
    return tmp_path / "flows.csv"


def test_each_format_gives_a_verdict_per_record_in_order(greywatch, flows, examples):
    table = [line.split() for line in greywatch("classify", flows).stdout.splitlines()]
    assert [row[0] for row in table] == ["label", *examples]
    rows = list(csv.DictReader(greywatch("classify", flows, "--format", "csv").stdout.splitlines()))
    lines = greywatch("classify", "-", "--format", "jsonl", input=flows.read_text()).stdout.splitlines()
    assert [json.loads(line) for line in lines] == [
        row | {"confidence": float(row["confidence"])} for row in rows
    ]
    assert [row["label"] for row in rows] == list(examples)


def test_bad_input_exits_2_with_one_line(greywatch, flows):
    flows.write_text(flows.read_text().replace(",260,", ",-260,"))
    for path, cause in (
        (flows, 'flows.csv: line 2, record 0: "src_bytes" is -260'),
        ("absent.csv", "absent.csv"),
    ):
        result = greywatch("classify", path)
        assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
        assert cause in result.stderr


def test_verdicts_stream_before_the_input_ends_and_a_closed_pipe_is_quiet(flows):
    header, row = flows.read_text().splitlines()[:2]
    script = f"print({header!r})\nfor _ in range(10**7): print({row!r})"
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as source:
        command = [sys.executable, "-m", "greywatch", "classify", "-", "--format", "csv"]
        with subprocess.Popen(
            command, stdin=source.stdout, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as ours:
            assert ours.stdout.readline() == b"label,confidence\n"
            assert source.poll() is None
            ours.stdout.close()
            assert all(line.startswith(b"compiling") for line in ours.stderr)
        source.kill()


def test_keep_prints_the_files_columns_as_text_under_names_that_do_not_clash(greywatch, examples, tmp_path):
    notes = ["=1+1", "-3.5", 'a, "b"\n\nc', "-", "@SUM(A1)"]
    frame = pd.DataFrame(examples.values()).assign(note=notes, Label="mine", input_label="x")
    frame.to_csv(tmp_path / "flows.csv")
    output = greywatch("classify", tmp_path / "flows.csv", "--keep", "--format", "csv").stdout
    kept = pd.read_csv(io.StringIO(output), keep_default_na=False)
    assert list(kept) == [
        "column_1",
        *frame.columns[:-2],
        "input_Label_44",
        "input_label",
        "label",
        "confidence",
    ]
    assert list(kept["note"]) == ["'=1+1", "-3.5", notes[2], "-", "'@SUM(A1)"]
    assert (list(kept["label"]), list(kept["src_bytes"])) == (list(examples), list(frame["src_bytes"]))

    output = greywatch("classify", tmp_path / "flows.csv", "--keep", "--format", "jsonl").stdout
    first = json.loads(output.splitlines()[0])
    assert first.items() >= (examples["normal"] | {"note": "=1+1", "label": "normal"}).items()


def test_keep_loses_no_key_that_comes_late(greywatch, examples):
    records = [examples["normal"]] * 1500 + [examples["DoS"] | {"tags": ["a", {"b": 1}]}]
    lines = "\n".join(map(json.dumps, records))
    last = greywatch("classify", "-", "--keep", "--format", "jsonl", input=lines).stdout.splitlines()[-1]
    assert (json.loads(json.loads(last)["tags"]), json.loads(last)["label"]) == (["a", {"b": 1}], "DoS")
    refused = greywatch("classify", "-", "--keep", "--format", "csv", input=lines)
    assert (refused.returncode, "'tags'" in refused.stderr) == (2, True)


def test_a_workbook_of_two_tables_needs_a_sheet_named(greywatch, examples, tmp_path):
    with pd.ExcelWriter(tmp_path / "flows.xlsx") as book:
        for name in ("normal", "DoS"):
            pd.DataFrame([examples[name]]).to_excel(book, sheet_name=f"{name} day")
    assert "'normal day', 'DoS day'" in greywatch("classify", tmp_path / "flows.xlsx").stderr
    assert greywatch("classify", tmp_path / "flows.xlsx", "--sheet", "dos day").stdout.split()[2] == "DoS"


def test_a_csv_file_loads_neither_numba_nor_pandas(flows):
    script = (
        "import sys; from greywatch.cli.classify import classify; from pathlib import Path; "
        "classify(Path(sys.argv[1])); print({'numba', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, flows], text=True).endswith("set()\n")


def test_image_saves_a_png(greywatch, flows, tmp_path):
    assert greywatch("image", flows, "--record", 4, "--out", tmp_path / "u2r.png").returncode == 0
    assert (tmp_path / "u2r.png").read_bytes().startswith(b"\x89PNG")
    assert "has 5 records" in greywatch("image", flows, "--record", 5, "--out", tmp_path / "none.png").stderr


def test_help_loads_no_heavy_library():
    script = "import sys, greywatch.cli; print(*{'numpy', 'pyarrow', 'fastapi', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_a_capture_gets_a_verdict_for_each_connection_even_cut_off_in_a_pipe(greywatch, tmp_path):
    scan = [IP(src="10.0.0.1", dst="10.0.0.2") / TCP(sport=40000, dport=port) for port in range(1, 201)]
    wrpcap(str(tmp_path / "scan.pcap"), scan)
    cut = gzip.compress((tmp_path / "scan.pcap").read_bytes())[:-8]
    result = greywatch("classify", "-", "--format", "csv", input=cut.decode("latin-1"), encoding="latin-1")
    rows = list(csv.DictReader(result.stdout.splitlines()))
    assert sorted(int(row["dst_port"]) for row in rows) == list(range(1, 201))
    assert (rows[-1]["label"], "cut off" in result.stderr) == ("Probe", True)
    assert len(greywatch("classify", tmp_path / "scan.pcap", "--model", "kdd99").stdout.splitlines()) == 201


@pytest.mark.parametrize(("parts", "runtime"), [(("graph", "weights"), "torch"), (SUFFIXES, "onnx")])
def test_only_a_light_model_leaves_the_gpu_for_a_small_file(flows, tmp_path, monkeypatch, parts, runtime):
    """The full-size VGG16 has no layers, and on a CPU it would take hours over a few megabytes."""
    bundle = load_bundle("kdd99")
    save_bundle(tmp_path / "model", bundle.manifest, {part: bundle.read(part) for part in parts})
    monkeypatch.setattr(runtimes, "choose_device", lambda _: "cuda")
    monkeypatch.setattr(
        pytorch, "TorchRuntime", lambda bundle, _, real=pytorch.TorchRuntime: real(bundle, "cpu")
    )
    ((detector, *_),) = classify._read(flows, str(tmp_path / "model"), Device.auto, None, keep=False)
    assert detector.runtime.name == runtime
