"""Draws Pathfinder images by growing the paths of many images at once, dash by dash."""

import itertools
import os
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from lra.tasks.generators.outlook import Outlook
from lra.tasks.generators.strokes import FIRST_HEADINGS, STYLES, Strokes

DASHES = {"trivial": 3, "easy": 6, "intermediate": 9, "hard": 14}
_PIXELS_PER_DRAW = 2**23
_TURN_ATTEMPTS = 3
_DISTRACTOR_ATTEMPTS = 5
_START_CANDIDATES = 32
_COLLISION = round(1.8 * 255)  # two claims that add up to this overlap too much
_VACANT = round(0.3 * 255)


class _Paths(NamedTuple):
    """Each dash's place on its own canvas, and its stroke: [images, paths, dashes]."""

    places: np.ndarray
    strokes: np.ndarray


class _Canvases:
    """A stack of canvases, on which one stamp each can be read or drawn in a single step."""

    def __init__(self, pixels: np.ndarray, strokes: Strokes) -> None:
        self.pixels = pixels
        self._area = strokes.width**2
        self._corner = strokes.radius * (strokes.width + 1)
        side = 2 * strokes.radius + 1
        self._windows = np.lib.stride_tricks.as_strided(
            pixels,
            (max(0, pixels.size - 2 * self._corner), side, side),
            np.multiply((1, strokes.width, 1), pixels.itemsize),
        )

    def at(self, images: np.ndarray, places: np.ndarray) -> np.ndarray:
        return self.pixels.take(images[:, None] * self._area + places)

    def around(self, images: np.ndarray, places: np.ndarray) -> np.ndarray:
        return self._windows[images * self._area + places - self._corner]

    def draw(self, images: np.ndarray, places: np.ndarray, stamps: np.ndarray) -> None:
        merged = np.maximum(self.around(images, places), stamps)
        self._windows[images * self._area + places - self._corner] = merged


class _Board:
    """The space that is taken in each image so far."""

    def __init__(self, claims: np.ndarray, shadows: np.ndarray, strokes: Strokes) -> None:
        self.strokes = strokes
        self.claims, self.shadows = _Canvases(claims, strokes), _Canvases(shadows, strokes)

    @classmethod
    def empty(cls, count: int, strokes: Strokes) -> "_Board":
        claims, shadows = (np.tile(strokes.frame(t), (count, 1, 1)) for t in (1, 1 + strokes.gap))
        return cls(claims, shadows, strokes)

    def copy_of(self, images: np.ndarray) -> "_Board":
        return _Board(self.claims.pixels[images], self.shadows.pixels[images], self.strokes)

    def occupy(self, images: np.ndarray, places: np.ndarray, strokes: np.ndarray) -> None:
        self.claims.draw(images, places, self.strokes.claim[strokes])
        self.shadows.draw(images, places, self.strokes.shadow[strokes])


def draw_images(
    seed: int, size: int, difficulty: str, shortest: int | None = None
) -> Generator[tuple[bytes, int], None, None]:
    """An endless stream of (pixels, label) in which the labels alternate."""
    longest = DASHES[difficulty]
    lengths = range(min(shortest or longest, longest), longest + 1)
    outlooks = [Outlook(Strokes(size, gap), n) for gap in STYLES[size].gaps for n in lengths]
    workers = min(8, os.cpu_count() or 1)

    def draw(number: int) -> Iterator[tuple[bytes, int]]:
        rng = np.random.default_rng([seed, number])
        parts = [_draw(rng, outlook) for outlook in outlooks]
        # Pairs keep the labels alternating while gaps and lengths are mixed.
        pairs = rng.permutation(np.concatenate(parts).reshape(-1, 2, size, size))
        return zip(map(np.ndarray.tobytes, pairs.reshape(-1, size, size)), itertools.cycle((0, 1)))

    with ThreadPoolExecutor(workers) as pool:
        yield from draw(0)  # enough for a small split
        for first in itertools.count(1, workers):
            for drawn in pool.map(draw, range(first, first + workers)):
                yield from drawn


def _draw(rng: np.random.Generator, outlook: Outlook) -> np.ndarray:
    """Some images, an even number of them, of which the odd ones have connected dots."""
    strokes = outlook.strokes
    board, paths = _long_paths(rng, outlook)
    everyone = np.arange(len(paths.places))
    ink = _Canvases(np.zeros_like(board.claims.pixels, np.float32), strokes)
    _paint(ink, everyone, paths, strokes.ink * np.float32(strokes.style.path_contrast))
    short = outlook.dashes // 3
    bold = strokes.ink * np.float32(strokes.style.distractor_contrast)
    for _ in range(strokes.style.distractor_dashes // short):
        for placed, distractors in _distractors(rng, board, short):
            _paint(ink, placed, distractors, bold)

    # Only the dots depend on the label, so the paths cannot give it away.
    marked = rng.integers(0, 2, len(everyone))
    ended = np.where(everyone % 2, marked, 1 - marked)
    ink.draw(everyone, paths.places[everyone, marked, 0], strokes.dot)
    ink.draw(everyone, paths.places[everyone, ended, -1], strokes.dot)
    inside = slice(strokes.margin, -strokes.margin)
    pixels = ink.pixels[:, inside, inside]
    return np.rint(pixels * (255 / pixels.max(axis=(1, 2), keepdims=True))).astype(np.uint8)


def _paint(ink: _Canvases, images: np.ndarray, paths: _Paths, stamps: np.ndarray) -> None:
    for path, dash in np.ndindex(paths.places.shape[1:]):
        ink.draw(images, paths.places[:, path, dash], stamps[paths.strokes[:, path, dash]])


def _long_paths(rng: np.random.Generator, outlook: Outlook) -> tuple[_Board, _Paths]:
    """Two paths that start near the centre, in those attempts where neither got stuck."""
    strokes = outlook.strokes
    count = _PIXELS_PER_DRAW // strokes.size**2
    distance = strokes.style.seed_distance
    # Few of the candidate starts are kept, so that the same one is seldom drawn twice.
    candidates = 16 * count
    first = rng.integers(2 * distance, strokes.size - 2 * distance - 2, (candidates, 2))
    bearing = rng.uniform(0, 2 * np.pi, candidates)
    second = first + np.rint(distance * np.stack([np.sin(bearing), np.cos(bearing)], axis=1))
    starts = strokes.flat(np.stack([first, second], axis=1) + strokes.margin)
    openings = strokes.turns + rng.integers(0, FIRST_HEADINGS, starts.shape)
    odds = outlook.of_start(starts, openings).prod(axis=1, dtype=float)
    chosen = rng.choice(candidates, count, p=odds / odds.sum())
    board = _Board.empty(count, strokes)
    complete, paths = _grow(rng, board, starts[chosen], openings[chosen], outlook.dashes, outlook)
    complete = complete[: len(complete) // 2 * 2]
    return board.copy_of(complete), _Paths(paths.places[complete], paths.strokes[complete])


def _distractors(
    rng: np.random.Generator, board: _Board, dashes: int
) -> Iterator[tuple[np.ndarray, _Paths]]:
    """Add one short path to each image that has room. Yields the images and their new paths."""
    strokes = board.strokes
    waiting = np.flatnonzero(rng.random(len(board.claims.pixels)) < strokes.style.distractor_chance)
    for _ in range(_DISTRACTOR_ATTEMPTS):
        openings = strokes.turns + rng.integers(0, FIRST_HEADINGS, (len(waiting), 1))
        rows, columns = rng.integers(0, strokes.size, (2, len(waiting), _START_CANDIDATES))
        spots = (rows + strokes.margin) * strokes.width + columns + strokes.margin
        along = (0, strokes.first_middle[openings], strokes.first_end[openings])
        vacant = np.all([board.shadows.at(waiting, spots + step) <= _VACANT for step in along], 0)
        seeded = np.flatnonzero(vacant.any(axis=1))
        starts = spots[seeded, vacant[seeded].argmax(axis=1)][:, None]
        trial = board.copy_of(waiting[seeded])  # a path that gets stuck must leave no trace
        complete, paths = _grow(rng, trial, starts, openings[seeded], dashes)
        placed = waiting[seeded[complete]]
        board.claims.pixels[placed] = trial.claims.pixels[complete]
        board.shadows.pixels[placed] = trial.shadows.pixels[complete]
        yield placed, _Paths(paths.places[complete], paths.strokes[complete])
        waiting = np.delete(waiting, seeded[complete])


def _grow(
    rng: np.random.Generator,
    board: _Board,
    starts: np.ndarray,
    openings: np.ndarray,
    dashes: int,
    outlook: Outlook | None = None,
) -> tuple[np.ndarray, _Paths]:
    """Extend the paths of each image in turn. Returns the images in which all were completed."""
    places, strokes = np.zeros((2, *starts.shape, dashes), np.intp)
    places[..., 0], strokes[..., 0] = starts, openings
    pivots = starts + board.strokes.first_pivot[openings]
    alive = np.arange(len(starts))
    for dash, path in itertools.product(range(1, dashes), range(starts.shape[1])):
        previous = strokes[alive, path, dash - 1]
        pivots[alive, path] += board.strokes.advance[previous]
        here = pivots[alive, path]
        room = 255 - board.shadows.at(alive, here[:, None] + board.strokes.ring)
        odds = board.strokes.turn_weights[previous] * room
        if outlook:
            odds = outlook.steer(rng, odds, dash, here, previous)
        turns = _choose_turns(rng, board, alive, here, odds)
        alive, turns = alive[turns >= 0], turns[turns >= 0]
        places[alive, path, dash] = pivots[alive, path] + board.strokes.ring[turns]
        strokes[alive, path, dash] = turns
        # A dash takes its space one step late, or it would block its own successor.
        board.occupy(alive, places[alive, path, dash - 1], strokes[alive, path, dash - 1])
    board.occupy(alive, places[alive, -1, -1], strokes[alive, -1, -1])
    return alive, _Paths(places, strokes)


def _choose_turns(
    rng: np.random.Generator,
    board: _Board,
    images: np.ndarray,
    pivots: np.ndarray,
    odds: np.ndarray,
) -> np.ndarray:
    """Each path's next stroke, drawn by `odds`, or -1 at a dead end."""
    strokes = board.strokes
    odds = odds.cumsum(axis=1)
    turns = np.full(len(images), -1)
    undecided = np.flatnonzero(odds[:, -1] > 0)
    for _ in range(_TURN_ATTEMPTS):
        drawn = rng.random(len(undecided)) * odds[undecided, -1]
        tried = (odds[undecided] > drawn[:, None]).argmax(axis=1)
        taken = board.claims.around(images[undecided], pivots[undecided] + strokes.ring[tried])
        overlap = np.add(taken, strokes.claim[tried], dtype=np.uint16)
        clear = overlap.max(axis=(1, 2)) < _COLLISION
        turns[undecided[clear]] = tried[clear]
        undecided = undecided[~clear]
    return turns
