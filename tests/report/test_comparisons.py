"""What may share a cell or a ranking, and what may not."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lra.report.as_markdown import document_markdown
from tests.report.factory import comparisons, document, grid, speed, tables, train

OTHERWISE = [
    {"device": {"platform": "gpu", "name": "Test GPU"}},
    {"device": {"platform": "cpu", "name": "Test CPU, 2 cores", "count": 2}},
    {"preset": "compact"},
    {"settings": {"dtype": "bfloat16"}},
    {"settings": {"a_future_setting": 1}},
    {"data": {"fingerprint": "beef"}},
    {"length": 512},
]


@pytest.mark.parametrize("change", OTHERWISE)
@pytest.mark.parametrize("in_one_folder", [True, False])
def test_unlike_records_never_meet(change, in_one_folder):
    first, second = train(accuracy=0.6), train(accuracy=0.8, seed=1, **change)
    found = tables([first, second]) if in_one_folder else tables([first], [second])
    shown = {grid(found[name])["softmax"]["Text"].text for name in ("accuracy", "accuracy-2")}
    assert shown == {"60.00", "80.00"}


def test_a_split_says_what_differs():
    sections = document([train()], [train(settings={"steps": 9})]).sections
    assert sections[1].notes == ["Not ranked together with Tasks 1: steps=9 (Text)."]
    assert sections[1].title.endswith("from run1")


def test_two_runs_in_one_folder_keep_their_own_tasks_together():
    records = [
        train(model, task, settings={"steps": steps})
        for model, task, steps in [
            ("a", "text", 1),
            ("a", "image", 4),
            ("b", "text", 2),
            ("b", "image", 3),
        ]
    ]
    assert [[m.name for m in each.models] for each in comparisons(records)] == [["a"], ["b"]]


def test_folders_that_agree_share_one_table():
    found = tables([train("a", accuracy=0.6)], [train("a", accuracy=0.8, seed=1), train("b")])
    assert "accuracy-2" not in found
    assert grid(found["accuracy"])["a"]["Text"].text == "70.00 ± 14.14"


def test_a_repeated_record_is_not_another_seed():
    report = document([train(accuracy=0.6)], [train(accuracy=0.6)], [train(accuracy=0.9)])
    (section,) = report.sections
    assert grid(section.tables[0])["softmax"]["Text"].text == "60.00"
    assert "Left out: 2 records" in section.notes[0]


@pytest.mark.parametrize(
    ("change", "names"),
    [
        ({"options": {"rank": 8, "share": True}}, ["a (rank=4)", "a (rank=8)"]),
        ({"source_hash": "ffffff0123"}, ["a (source hash=abcdef)", "a (source hash=ffffff)"]),
        ({"source_hash": "abcdef1123"}, ["a (source hash=abcdef0)", "a (source hash=abcdef1)"]),
    ],
)
def test_one_label_on_two_models_makes_two_rows(change, names):
    first = {"options": {"rank": 4, "share": True}}
    records = [
        train("a", accuracy=0.6, **first),
        train("a", accuracy=0.8, seed=1, **first | change),
    ]
    table = grid(tables(records)["accuracy"])
    assert [table[name]["Text"].text for name in names] == ["60.00", "80.00"]


def test_options_may_differ_between_tasks_and_are_shown():
    found = tables([train("a", task, options={"rank": len(task)}) for task in ("text", "image")])
    assert grid(found["accuracy"])["a"]["Average (2 tasks)"].text == "70.00"
    rows = [(row[2].text, row[4].text) for row in found["models"].blocks[0].rows]
    assert rows == [("Text", "rank=4"), ("Image", "rank=5")]


def test_source_that_changed_between_tasks_and_mixed_libraries_are_said():
    edited = train(task="image", source_hash="other", versions={"jax": "0.12"})
    (section,) = document([train(versions={"jax": "0.10"}), edited]).sections
    assert "The source code is not the same in every column: softmax." in section.tables[0].notes
    assert "jax 0.10 and 0.12" in section.notes[0]


def test_lengths_join_one_curve_only_under_the_same_settings():
    records = [speed(length=1024), speed(length=2048), speed(length=4096, settings={"heads": 8})]
    found = sorted([column.title for column in each.columns] for each in comparisons(records))
    assert found == [["1K", "2K"], ["4K"]]


cells = st.tuples(
    st.sampled_from("abc"),
    st.sampled_from(["text", "image", "pathx"]),
    st.integers(0, 1),
    st.integers(0, len(OTHERWISE) - 1),
)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.lists(cells, min_size=1, max_size=12, unique=True), st.randoms(use_true_random=False))
def test_no_record_is_lost_or_blended_in_any_order(drawn, random):
    records = [train(m, task, seed=seed, **OTHERWISE[n]) for m, task, seed, n in drawn]
    variant = {record.id: n for record, (*_, n) in zip(records, drawn, strict=True)}
    columns = [column for each in comparisons(records) for column in each.columns]
    assert sorted(r.id for column in columns for r in column.records) == sorted(variant)
    assert all(len({variant[r.id] for r in column.records}) == 1 for column in columns)
    shuffled = random.sample(records, len(records))
    assert document_markdown(document(shuffled)) == document_markdown(document(records))
