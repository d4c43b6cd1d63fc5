"""The dashes and dots of Pathfinder, drawn once as small stamps.

Sizes, contrasts and the rounding to whole pixels are those of Linsley et al.'s generator with
LRA's parameters. The rounding is lopsided, and is kept because it shapes the paths.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

OVERSAMPLING = 2
FIRST_HEADINGS = 120


class Style(NamedTuple):
    dash_length: int
    thickness: float
    gaps: tuple[int, ...]
    dot_radius: float
    seed_distance: int  # between the starts of the two long paths
    continuity: float  # higher is straighter
    distractor_dashes: int  # at most, over all distractors
    distractor_chance: float  # of each one being tried
    path_contrast: float
    distractor_contrast: float


STYLES = {
    # The original places about one distractor of its five here. The chance is fitted to that.
    32: Style(2, 0.5, (1,), 1.5, 7, 1.0, 20, 0.22, 1.5, 2.0),
    64: Style(5, 1.0, (1,), 2.5, 12, 1.8, 22, 1.0, 0.8, 0.8),
    128: Style(5, 1.5, (2, 3), 3.0, 20, 1.8, 35, 1.0, 0.9, 0.9),
}


class Strokes:
    """Every dash that one size and gap can have, in tables indexed by stroke.

    A path grows from a pivot: its next dash ends on a ring of pixels around the pivot and points
    back at it. The first `turns` strokes are those, anchored at their far end. The others open
    a path and are anchored at its start. Places are flat indices into a canvas `width` wide.
    """

    def __init__(self, size: int, gap: int) -> None:
        from scipy import ndimage

        self.size, self.gap, self.style = size, gap, STYLES[size]
        length = self.style.dash_length
        self.radius = length + math.ceil(self.style.thickness) + gap
        self.margin = self.radius + 2 * gap + 2
        self.width = size + 2 * self.margin

        reach = length + gap
        around = _directions(np.arange(0, 2 * np.pi, 1 / reach))
        ring = np.unique(np.floor(reach * around).astype(int), axis=0)
        opening = np.linspace(-np.pi, np.pi, FIRST_HEADINGS, endpoint=False)
        headings = np.concatenate([np.arctan2(*ring.T), opening])
        forward = _directions(headings)
        self.turns = len(ring)
        self.ring = self.flat(ring)
        self.advance = self.flat(np.ceil((reach + gap) * forward))
        self.first_end = self.flat(np.ceil(length * forward))
        self.first_middle = self.flat(np.rint(length / 2 * forward))
        self.first_pivot = self.first_end + self.flat(np.ceil(-reach * forward))

        bend = np.abs(np.angle(np.exp(1j * (headings[:, None] - headings[: self.turns]))))
        bend *= self.style.continuity
        self.turn_weights = np.where(bend < 0.499 * np.pi, np.cos(bend) ** 2, 0).astype(np.float32)

        drawn = np.concatenate([-forward[: self.turns], forward[self.turns :]])
        lines = [self._line(direction) for direction in drawn]
        clearance = _disc(gap * OVERSAMPLING)
        self.ink = np.stack([self._shrink(line) for line in lines])
        # The space that a dash claims, and the wider space in which no other dash may end.
        self.claim = np.stack(
            [self._shrink(ndimage.maximum_filter(line, footprint=clearance)) for line in lines]
        )
        self.shadow = ndimage.maximum_filter(self.claim, footprint=_disc(gap)[None])

    def flat(self, offsets: np.ndarray) -> np.ndarray:
        """(row, column) offsets as offsets into a flattened canvas."""
        return (offsets @ [self.width, 1]).astype(np.intp)

    def frame(self, thickness: int) -> np.ndarray:
        """A canvas that is taken everywhere but inside the image's border."""
        inside = np.zeros(2 * [self.size - 2 * thickness], np.uint8)
        return np.pad(inside, self.margin + thickness, constant_values=255)

    @functools.cached_property
    def dot(self) -> np.ndarray:
        rows, columns = np.indices(2 * [OVERSAMPLING * (2 * self.radius + 1)])
        distance = np.hypot(rows - OVERSAMPLING * self.radius, columns - OVERSAMPLING * self.radius)
        return self._shrink(np.uint8(255) * (distance <= OVERSAMPLING * self.style.dot_radius))

    def _line(self, direction: np.ndarray) -> np.ndarray:
        from PIL import Image, ImageDraw

        centre = OVERSAMPLING * self.radius
        row, column = np.ceil(centre + OVERSAMPLING * self.style.dash_length * direction).tolist()
        image = Image.new("L", (2 * centre + 1, 2 * centre + 1))
        width = round(OVERSAMPLING * self.style.thickness)
        ImageDraw.Draw(image).line([centre, centre, column, row], fill=255, width=width)
        return np.asarray(image)

    def _shrink(self, fine: np.ndarray) -> np.ndarray:
        from PIL import Image

        side = 2 * self.radius + 1
        return np.asarray(Image.fromarray(fine).resize((side, side), Image.Resampling.LANCZOS))


def _directions(headings: np.ndarray) -> np.ndarray:
    return np.stack([np.sin(headings), np.cos(headings)], axis=-1)


def _disc(radius: int) -> np.ndarray:
    return np.hypot(*(np.indices(2 * [2 * radius + 1]) - radius)) <= radius
