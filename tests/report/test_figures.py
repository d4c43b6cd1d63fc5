"""What the figures draw, read back from Matplotlib."""

import itertools

import matplotlib.style
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_hex
from matplotlib.text import Text

from lra.common.built_in import BUILT_IN_MODELS
from lra.report.comparisons import Model
from lra.report.palette import assign_looks
from lra.report.pictures import sheets
from lra.report.sheet import STYLE
from lra.report.tradeoff_figure import pareto_front
from tests.report.factory import HOSTILE, comparisons, speed, suite, train


@pytest.fixture(autouse=True)
def style():
    with matplotlib.style.context(["default", STYLE]):
        yield


def draw(records):
    (comparison,) = comparisons(records)
    return dict(sheets(comparison, assign_looks(comparison.models)))


def words(sheet):
    return " ".join(" ".join(text.get_text() for text in sheet.figure.findobj(Text)).split())


def bubbles(sheet):
    return sheet.axes[0].collections[-1]


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=1))
def test_the_pareto_front_matches_a_sweep(points):
    front = []
    for point in sorted(points, reverse=True):
        if not front or point[1] > front[-1][1]:
            front.append(point)
    assert pareto_front(points) == front[::-1]


def test_bubbles_sit_at_the_average_and_their_area_is_memory():
    records = [
        train("a", "text", 0.6, train_rate={"mean": 10}, peak_memory_bytes=400),
        train("a", "image", 0.8, train_rate={"mean": 1000}, peak_memory_bytes=10),
        train("b", "text", 0.9, train_rate={"mean": 2}, peak_memory_bytes=100),
        train("b", "image", 0.7, train_rate={"mean": 8}, peak_memory_bytes=100),
    ]
    drawn = bubbles(draw(records)["tradeoff"])
    np.testing.assert_allclose(drawn.get_offsets(), [(100, 70), (4, 80)])
    assert drawn.get_sizes()[0] / drawn.get_sizes()[1] == pytest.approx(4)


def test_the_average_is_drawn_against_the_best_shortcut_of_each_task():
    listops = {"shortcuts": {"majority": 0.17, "first-operator": 0.36}}
    sheet = draw([train(task="listops", data=listops), train(task="text")])["tradeoff"]
    levels = [line.get_ydata()[0] for line in sheet.axes[0].lines if line.is_dashed()]
    assert levels == pytest.approx([33.5, 43])
    assert "Best shortcut" in words(sheet)


def test_failed_and_fitted_cells_are_named_but_off_the_front():
    fitted = train("c", accuracy=0.99, fitted=True, train_rate={"mean": 999})
    sheet = draw([train("a"), train("b", status="oom"), fitted])["tradeoff"]
    np.testing.assert_allclose(bubbles(sheet).get_offsets(), [(100, 70)])
    (front,) = [line for line in sheet.axes[0].lines if line.get_drawstyle() == "steps-pre"]
    assert max(front.get_ydata()) == pytest.approx(70)
    assert "✗ OOM: b" in words(sheet)
    assert "not comparable: c" in words(sheet)


@pytest.mark.parametrize("identical", [False, True])
def test_sixteen_labels_stay_apart_and_inside(identical):
    models = [*BUILT_IN_MODELS[:12], *HOSTILE[:3], "a-long-label:" * 4]
    tasks = ["listops", "text"]
    records = [train(m, t) for m in models for t in tasks] if identical else suite(models, tasks)
    drawn = draw(records)
    for axes in drawn["tradeoff"].axes + drawn["tradeoff-tasks"].axes:
        boxes = [text.get_window_extent() for text in axes.texts]
        assert len(boxes) == 16
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
        assert all(axes.bbox.contains(*corner) for box in boxes for corner in box.get_points())
    for sheet in drawn.values():
        page, legend = sheet.figure.bbox, sheet.figure.legends[0].get_window_extent()
        boxes = [text.get_window_extent() for text in sheet.figure.texts if text.get_text()]
        assert all(page.contains(*corner) for b in [legend, *boxes] for corner in b.get_points())
        assert not any(legend.overlaps(box) for box in boxes)


def test_every_figure_names_a_stand_in_and_a_smoke_test():
    drawn = draw(suite(["softmax"], ["text", "retrieval"], preset="quick"))
    assert set(drawn) == {"tradeoff", "tradeoff-tasks", "curves-accuracy", "curves-loss"}
    for sheet in drawn.values():
        assert "Retrieval (synthetic)" in words(sheet)
        assert "(smoke test)" in words(sheet)


def test_curves_are_the_recorded_points_in_the_model_s_colour():
    (record,) = suite(["cosformer"], ["text"])
    drawn = draw([record])
    (line,) = drawn["curves-accuracy"].axes[0].lines
    expected = [(point.step, 100 * point.validation_accuracy) for point in record.curve]
    np.testing.assert_allclose(line.get_xydata(), expected)
    assert to_hex(bubbles(drawn["tradeoff"]).get_facecolor()[0]) == to_hex(line.get_color())


def test_length_figures_are_log_log_with_a_cross_for_oom():
    inference = {"eval_status": "ok", "eval_rate": {"mean": 7}}
    records = [speed(length=1024, rate=50), speed(length=4096, status="oom", **inference)]
    drawn = draw(records)
    training, inferring = drawn["speed"].axes
    assert (training.get_xscale(), training.get_yscale()) == ("log", "log")
    line, cross = training.lines
    np.testing.assert_allclose(line.get_xydata(), [(1024, 50), (4096, np.nan)])
    assert (cross.get_marker(), list(cross.get_xdata())) == ("X", [4096])
    assert [list(line.get_ydata()) for line in inferring.lines] == [[400, 7]]
    assert drawn["memory"].axes[0].lines[0].get_ydata()[0] == pytest.approx(50)


def test_colours_are_unique_to_sixteen_and_fixed_for_built_in_models():
    models = [Model(name) for name in [*HOSTILE, *BUILT_IN_MODELS[5:]]]
    looks = assign_looks(models)
    assert len({look.colour for look in looks.values()}) == 16
    assert looks[Model("s4d")] == assign_looks([Model("s4d")])[Model("s4d")]
    assert len(set(assign_looks(Model(str(n)) for n in range(60)).values())) == 60
