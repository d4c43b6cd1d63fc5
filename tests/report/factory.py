"""Made-up records for the report's tests. No figure here was measured."""

import csv
import hashlib
import random

from lra.common.built_in import BUILT_IN_MODELS
from lra.records import Record
from lra.report.comparisons import compare
from lra.report.loading import Folder
from lra.report.names import STANDARD_TASKS
from lra.report.sections import make_document

HOSTILE = ["a_b & <i>", "=1+1", r"$\frac{1$ 100% #1 ^~", "[bold]x[/] | **y** `z`", "ö 中\n\x1b[31m"]
SETTINGS = {
    "batch_size": 32,
    "micro_batch": None,
    "steps": 600,
    "dtype": "float32",
    "max_length": 1024,
    "pooling": "cls",
    "layers": 2,
    "heads": 2,
    "width": 64,
    "eval_examples": None,
}
DATA = {"source": "IMDb", "fingerprint": "f00d", "num_classes": 2, "shortcuts": {"majority": 0.5}}
MEASURED = {
    "micro_batch": 8,
    "pooling": "cls",
    "parameters": 1000,
    "base_parameters": 1000,
    "train_rate": {"mean": 100.0, "spread": 2.0},
    "eval_rate": {"mean": 400.0, "spread": 5.0},
    "peak_memory_bytes": 50_000_000,
    "eval_peak_memory_bytes": 10_000_000,
    "memory_method": "compiled",
}


def train(model="softmax", task="text", accuracy=0.7, *, settings=None, data=None, **fields):
    made = {
        "kind": "train",
        "preset": "laptop",
        "task": task,
        "model": model,
        "attention": model if model in BUILT_IN_MODELS else "mine",
        "options": {},
        "source_hash": "abcdef0123",
        "seed": 0,
        "length": 1024,
        "settings": SETTINGS | (settings or {}),
        "data": None if fields.get("kind") == "speed" else DATA | (data or {}),
        "device": {"platform": "cpu", "name": "Test CPU, 2 cores"},
        "status": "ok",
    }
    if fields.get("status", "ok") == "ok":
        made |= MEASURED | {"accuracy": accuracy}
        made["test_examples"] = None if accuracy is None else 2000
    made |= fields
    return Record(id=hashlib.sha256(ascii(made).encode()).hexdigest()[:16], **made)


def speed(model="softmax", length=1024, rate=100.0, *, settings=None, **fields):
    status = fields.get("status", "ok")
    measured = {"train_rate": {"mean": rate}} if status == "ok" else {}
    fields = {"eval_status": status} | measured | fields
    settings = {"max_length": length} | (settings or {})
    return train(model, "text", None, kind="speed", length=length, settings=settings, **fields)


def suite(models, tasks=STANDARD_TASKS, seeds=(0,), **fields):
    """A full grid of plausible cells, with curves."""
    rng = random.Random(0)
    sources = {"listops": "generated", "retrieval": "synthetic", "image": "CIFAR-10 (JPEG copy)"}
    records = []
    for task in tasks:
        chance = {"listops": 0.17, "image": 0.1}.get(task, 0.5)
        shortcuts = {"majority": chance, "bag-of-tokens": chance + 0.06}
        shortcuts |= {"first-operator": 0.36} if task == "listops" else {}
        data = {"source": sources.get(task, "IMDb"), "shortcuts": shortcuts}
        for model in models:
            gain, rate = rng.choice([0.0, 0.18, 0.19, 0.2]), rng.lognormvariate(4, 0.5)
            for seed in seeds:
                score = chance + gain + rng.gauss(0, 0.004)
                curve = [
                    {
                        "step": 100 * i,
                        "train_loss": 1 - gain * i / 6 + rng.gauss(0, 0.01),
                        "validation_loss": 1.0,
                        "validation_accuracy": chance + (score - chance) * (1 - 0.5**i),
                    }
                    for i in range(1, 7)
                ]
                cost = {
                    "train_rate": {"mean": rate, "spread": rate / 30},
                    "peak_memory_bytes": int(4e9 / rate),
                }
                records.append(
                    train(model, task, score, seed=seed, data=data, curve=curve, **cost, **fields)
                )
    return records


def save(folder, records):
    (folder / "records").mkdir(parents=True, exist_ok=True)
    for record in records:
        (folder / "records" / f"{record.id}.json").write_text(record.model_dump_json(), "utf-8")
    return folder


def comparisons(*folders):
    return compare([Folder(f"run{n}", list(records)) for n, records in enumerate(folders)])


def document(*folders, published=False):
    loaded = [Folder(f"run{n}", list(records)) for n, records in enumerate(folders)]
    return make_document(loaded, compare(loaded), published)


def tables(*folders, published=False):
    sections = document(*folders, published=published).sections
    return {table.name: table for section in sections for table in section.tables}


def grid(table):
    """A table's cells by row label and column heading."""
    return {
        row[0].text: {h.one_line: cell for h, cell in zip(table.headings, row, strict=True)}
        for block in table.blocks
        for row in block.rows
    }


def read_csv(text):
    return list(csv.DictReader(text.splitlines()))
