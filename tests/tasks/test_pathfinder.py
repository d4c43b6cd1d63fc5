import itertools

import numpy as np
import pytest
from scipy import ndimage

from lra.common.errors import InputError
from lra.tasks.generators import pathfinder as generator
from lra.tasks.generators.outlook import Outlook
from lra.tasks.generators.strokes import Strokes
from tests.tasks import sources
from tests.tasks.sources import HARD, as_folder, as_tar, everything, read, under


@pytest.fixture(autouse=True)
def small_draws(monkeypatch):
    monkeypatch.setattr(generator, "_PIXELS_PER_DRAW", 2**20)


def drawn(size, difficulty, count, seed=0, shortest=None):
    pixels, labels = zip(
        *itertools.islice(generator.draw_images(seed, size, difficulty, shortest), count),
        strict=True,
    )
    return np.frombuffer(b"".join(pixels), np.uint8).reshape(-1, size, size), np.array(labels)


def test_the_label_says_whether_ink_joins_the_dots():
    """Judged from the pixels alone. Paths that touch can only make more images look connected."""
    joined = []
    images, labels = drawn(128, "easy", 200)
    for image in images:
        dots, count = ndimage.label(ndimage.binary_erosion(image > 240, np.ones((4, 4))))
        shapes, _ = ndimage.label(
            ndimage.distance_transform_edt(image < 60) <= 3.7, np.ones((3, 3))
        )
        assert count in (1, 2)
        joined.append(len(np.unique(shapes[dots > 0])) == 1)
    assert np.mean(np.array(joined)[labels == 1]) > 0.97
    assert np.mean(np.array(joined)[labels == 0]) < 0.7


def test_hard_images_have_the_statistics_of_the_original_generator():
    images, labels = drawn(32, "hard", 1000)
    brightness = images.mean(axis=(1, 2))
    assert np.mean(images == 0) == pytest.approx(0.657, abs=0.01)
    assert brightness.mean() == pytest.approx(20.2, abs=0.5)
    assert brightness[labels == 1].mean() == pytest.approx(brightness[labels == 0].mean(), abs=0.4)


@pytest.mark.parametrize("size", [32, 64, 128])
def test_harder_images_have_longer_paths(size):
    ink = [np.mean(drawn(size, difficulty, 30)[0] > 60) for difficulty in generator.DASHES]
    assert ink[0] < ink[1] < ink[2]


def test_mixed_lengths_lie_between_their_ends_and_say_nothing_of_the_label(monkeypatch):
    monkeypatch.setitem(generator.STYLES, 32, generator.STYLES[32]._replace(distractor_dashes=0))
    short, long, mixed = (
        drawn(32, difficulty, 600, shortest=shortest)[0].mean(axis=(1, 2))
        for difficulty, shortest in [("trivial", None), ("easy", None), ("easy", 3)]
    )
    assert mixed.mean() == pytest.approx((short.mean() + long.mean()) / 2, rel=0.1)
    assert mixed[::2].mean() == pytest.approx(mixed[1::2].mean(), rel=0.03)


def test_the_outlook_is_the_share_of_unsteered_paths_that_survive(monkeypatch):
    monkeypatch.setattr(generator._Board, "occupy", lambda *_: None)  # only the border counts
    monkeypatch.setattr(generator, "_COLLISION", 1000)
    strokes = Strokes(64, 1)
    starts = np.full((3000, 1), strokes.flat(np.array([30, 26]) + strokes.margin))
    openings = np.full_like(starts, strokes.turns + 70)
    board = generator._Board.empty(len(starts), strokes)
    survivors, _ = generator._grow(np.random.default_rng(0), board, starts, openings, 9)
    expected = Outlook(strokes, 9).of_start(starts, openings)[0, 0]
    assert 0.05 < expected < 0.8
    assert len(survivors) / len(starts) == pytest.approx(expected, abs=0.025)


def test_generated_data_is_seeded_balanced_and_disjoint(monkeypatch):
    dataset = read("pathfinder", train_examples=600, validation_examples=40, test_examples=40)
    assert dataset.source == "generated"
    assert [split.labels.mean() for split in dataset.splits.values()] == [0.5] * 3
    assert len({pixels for _, pixels in everything(dataset)}) == 680
    first = drawn(32, "hard", 600)[0]
    monkeypatch.setattr("os.cpu_count", lambda: 3)
    assert np.array_equal(first, drawn(32, "hard", 600)[0])


def test_pathx_has_16384_tokens():
    dataset = read("pathx", train_examples=2, validation_examples=2, test_examples=2)
    assert dataset.train.batch([0, 1]).shape == (2, 1, 16384)


def test_both_kinds_of_metadata_are_read_in_any_order(tmp_path):
    files = under(HARD, sources.pathfinder())
    dataset = read("pathfinder", as_tar(tmp_path / "a.tar.gz", dict(reversed(files.items()))))
    assert everything(dataset) == sources.pathfinder_examples()
    assert [split.labels.sum() for split in dataset.splits.values()] == [8, 1, 1]
    assert dataset.source == "Pathfinder-format files"


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n\r\n"),
        lambda text: b"My labels\n" + text.replace(b" ", b","),
        lambda text: text.replace(b" ", b";").replace(b"0.5", b"0,5", 1),
        lambda text: text.replace(b" ", b"\t").replace(b"/", b"\\").rstrip(),
    ],
)
def test_resaved_metadata_reads_the_same(tmp_path, resave):
    files = sources.pathfinder()
    files["metadata/0.npy"] = resave(files["metadata/0.npy"])
    assert (
        everything(read("pathfinder", as_folder(tmp_path, files))) == sources.pathfinder_examples()
    )


def test_one_percent_of_images_may_be_unreadable(tmp_path, capsys):
    files = sources.pathfinder(100) | {"imgs/0/sample_7.png": b""}
    assert len(everything(read("pathfinder", as_folder(tmp_path / "a", files)))) == 99
    assert "Skipped 1 of 100 images" in capsys.readouterr().err
    del files["imgs/0/sample_8.png"]
    with pytest.raises(InputError, match=r"2 of 100 images.*sample_7.*sample_8"):
        read("pathfinder", as_folder(tmp_path / "b", files))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("../imgs/0 sample_0.png 0 0 1.0 14 4 2 0.5 1 1", "outside"),
        ("imgs/0 /sample_0.png 0 0 1.0 14 4 2 0.5 1 1", "outside"),
        ("imgs/0 sample_0.png 0 2 1.0 14 4 2 0.5 1 1", "label '2'"),
        ("imgs/0 sample_0.png 0 1 1.0 14 4 2 0.5 1 1", "other label"),
        ("imgs/0 sample_0.png 0 1.0 14 4 2 0.5 1 1", "10 columns, expected 11"),
    ],
)
def test_bad_metadata_is_named(tmp_path, row, cause):
    files = sources.pathfinder()
    files["metadata/0.npy"] += row.encode()
    with pytest.raises(InputError, match=rf"0\.npy:11: .*{cause}"):
        read("pathfinder", as_folder(tmp_path, files))


def test_pickled_metadata_is_refused(tmp_path):
    as_folder(tmp_path, sources.pathfinder())
    np.save(tmp_path / "metadata/1.npy", np.array([["imgs/1", None]], object))
    with pytest.raises(InputError, match=r"1\.npy: not a NumPy table"):
        read("pathfinder", tmp_path)


def test_another_difficulty_or_size_is_never_taken_silently(tmp_path):
    as_folder(tmp_path, under("pathfinder32/curv_baseline", sources.pathfinder()))
    as_folder(tmp_path, under("renamed", sources.pathfinder(side=64)))
    with pytest.raises(InputError, match="found no pathfinder32/curv_contour_length_14"):
        read("pathfinder", tmp_path / "pathfinder32")
    assert len(read("pathfinder", tmp_path / "pathfinder32", difficulty="easy").train) == 16
    with pytest.raises(InputError, match="64 x 64 pixels"):
        read("pathfinder", tmp_path / "renamed")
    assert read("pathfinder", tmp_path / "renamed", size="64").max_length == 64 * 64


def test_only_the_hard_images_go_by_the_plain_name_of_the_release(tmp_path, monkeypatch):
    monkeypatch.setattr("lra.tasks.readers.pathfinder.RELEASE_IMAGES", 20)
    for seed, folder in enumerate([HARD, "pathfinder32/curv_baseline"]):
        as_folder(tmp_path / "a", under(folder, sources.pathfinder(seed=seed)))
    assert read("pathfinder", tmp_path / "a").source == "LRA release"
    easy = read("pathfinder", tmp_path / "a", difficulty="easy")
    assert easy.source == "LRA release (difficulty=easy)"
    manifest = easy.path / "manifest.json"  # as it was first written
    manifest.write_text(manifest.read_text().replace(" (difficulty=easy)", ""))
    assert read("pathfinder", difficulty="easy").source == easy.source
