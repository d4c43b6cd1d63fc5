"""Each format shows the same table, and users' text stays text."""

import io
import re
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len
from rich.console import Console

from lra.report import results_frame
from lra.report.document import printable, without_folders
from lra.report.formats import as_latex
from lra.report.formats.as_csv import frame_csv, table_csv
from lra.report.formats.as_html import document_html
from lra.report.formats.as_markdown import document_markdown, table_markdown
from lra.report.formats.as_terminal import print_document
from tests.report.factory import GPU, HOSTILE, document, many, read_csv, speed, suite, tables, train
from tests.report.factory import given as with_options

MARKDOWN = MarkdownIt().enable(["table", "strikethrough"])
labels = st.text(st.sampled_from(list("\\`*_[]()<>|&~$#@!=+-.:;\"'{}%^ a1\n")), min_size=1)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, [name for name, _ in attributes]))

    def handle_data(self, data):
        self.texts.append(data)


def everywhere(text):
    """A report with this text in every field that a user controls."""
    fields = {
        "preset": text,
        "options": {text: text},
        "device": {"platform": "cpu", "name": text},
        "data": {
            "source": text,
            "shortcuts": {text: 0.5},
            "options": {text: text},
            "heading": [text],
        },
        "recipe": {text: text},
        "task_facts": {"title": text, "ability": text},
        "settings": {"dtype": text},
    }
    failed = train(text, text + "2", status="error", reason=text + "x", **fields)
    longer = train(text, text, at_lengths={4096: many(0.5)}, **fields)
    return document(
        [longer, failed, train(text, text, **fields | {"device": GPU, "finished_at": "2026"})]
    )


def terminal(report, width=80):
    console = Console(file=io.StringIO(), width=width, color_system=None)
    print_document(report, console)
    return console.file.getvalue()


@pytest.mark.parametrize("label", [*HOSTILE, '"><script>x</script>', "1. # [a](b) ![c](d)"])
def test_users_text_adds_no_markup(label):
    for render in (document_html, lambda report: MARKDOWN.render(document_markdown(report))):
        page = Page(render(everywhere(label)))
        assert page.tags == Page(render(everywhere("plain"))).tags
        assert printable(label) in page.texts
    shown = terminal(everywhere(label), width=200)
    assert printable(label) in shown
    assert "\x1b" not in shown


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(labels.filter(str.strip))
def test_any_label_survives_markdown_and_is_inert_in_latex(label):
    table = tables([train(label)])["accuracy"]
    assert printable(label).strip() in Page(MARKDOWN.render(table_markdown(table))).texts
    known = r"\\[&%$#_{}]|\\text[a-z]+\{\}|\{[][*]?\}|\\texttt\{\\char34\}"
    assert not set(re.sub(known, "", as_latex.escape(label))) & set("\\{}$&#^_~%<>|[*\n")


def test_latex_is_booktabs_with_ranks():
    scores = {"a_b & <i>": 0.8, "é中": 0.7, "c": 0.5}
    table = tables([train(model, accuracy=s, smoke_test=True) for model, s in scores.items()])
    latex = as_latex.table_latex(table["accuracy"])
    assert r"a\_b \& \textless{}i\textgreater{} & \textbf{80.00} & 1,000 \\" in latex
    assert r"é{[}U+4E2D{]} & \underline{70.00} & 1,000 \\" in latex
    assert r"c & 50.00\rlap{\textsuperscript{$\dagger$}} & 1,000 \\" in latex
    assert re.findall(r"\\(top|mid|bottom)rule", latex) == ["top", "mid", "mid", "bottom"]


def test_a_bare_tabular_is_the_float_s_own_with_the_caption_as_comments():
    table = tables([train("a\n\\b", accuracy=0.5, pooling="mean")])["accuracy"]
    lines = as_latex.tabular_latex(table).splitlines()
    body = "\n".join(line for line in lines if not line.startswith("%"))
    assert re.fullmatch(r"\\begin\{tabular\}.*\\end\{tabular\}%", body, re.DOTALL)
    assert body[:-1] in as_latex.table_latex(table)
    assert any(line.startswith(r"% $\dagger$ Cannot be told") for line in lines)


def test_ranks_in_markdown_and_html():
    report = document([train("a", accuracy=0.8), train("b", accuracy=0.7)])
    rendered = MARKDOWN.render(document_markdown(report))
    assert "<strong>80.00</strong>" in rendered
    assert "<ins>70.00</ins>" in rendered
    assert "<b>80.00</b>" in document_html(report)
    assert "<u>70.00</u>" in document_html(report)


@pytest.mark.parametrize("label", ["=1+1", "+1", "-1+A1", "@SUM(A1)", " =1"])
def test_csv_holds_no_formula(label):
    records = [train(label, label)]
    row = read_csv(table_csv(tables(records)["accuracy"]))[0]
    assert (row["Model"], row[f"'{label}"]) == (f"'{label}", "70.00")
    assert read_csv(frame_csv(results_frame(records)))[0]["model"] == f"'{label}"


def test_options_and_a_stand_in_are_named_in_every_format():
    report = document([train(data=with_options(size=8) | {"source": "synthetic"})])
    table = report.sections[0].tables[0]
    assert "Text (size=8, synthetic)" in read_csv(table_csv(table))[0]
    assert "| Text (size=8, synthetic) |" in table_markdown(table)
    for detail in ("size=8", "synthetic"):
        assert rf"{{\scriptsize ({detail})}}" in as_latex.table_latex(table)
    assert "Text <small>size=8</small> <small>synthetic</small>" in document_html(report)
    assert re.search(r"size=8 +\n *Model +ListOps +synthetic", terminal(report))


def test_a_page_says_the_protocol_once_and_a_table_file_always():
    report = document([train()])
    for page in (document_html(report), document_markdown(report), terminal(report, 500)):
        assert page.count("Precision: float32") == 1
    for table in report.sections[0].tables:
        for render in (table_markdown, table_csv, as_latex.table_latex):
            assert "Precision: float32" in render(table)


@pytest.mark.parametrize("width", [50, 80, 120])
def test_the_terminal_cuts_no_figure(width):
    models = ["softmax", "a-label-" * 8, HOSTILE[4]]
    lengths = [speed(m, 1024 * k, 12345.0 / k) for m in models for k in range(1, 10)]
    report = document(suite(models, seeds=(0, 1)) + lengths, published=True)
    shown = terminal(report, width)
    assert max(map(cell_len, shown.splitlines())) <= width
    assert "…" not in shown
    for table in (t for section in report.sections for t in section.tables if not t.is_prose):
        figures = [c.text + c.marks for b in table.blocks for row in b.rows for c in row[1:]]
        assert [
            text for text in set(figures) - {"–"} if shown.count(text) < figures.count(text)
        ] == []


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("/home/a b/work/mine.py:3: ValueError: 1/2", "mine.py:3: ValueError: 1/2"),
        (r"C:\Users\me\mine.py:3", "mine.py:3"),
        ("no file '/data/x.npy' in a/b/c", "no file 'x.npy' in a/b/c"),
        ("see https://example.org/a/b", "see https://example.org/a/b"),
    ],
)
def test_reasons_lose_their_folders(message, shown):
    assert without_folders(message) == shown
    assert shown in document([train(status="error", reason=message)]).sections[0].notes[0]
