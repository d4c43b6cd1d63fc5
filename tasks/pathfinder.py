"""Pathfinder (Linsley et al., 2018), pixel by pixel."""

from pathlib import Path
from typing import Annotated, Literal

import pydantic

from lra.common.errors import InputError
from lra.common.options import option
from lra.tasks.core.about import About
from lra.tasks.core.manifest import GENERATED, Contents, image_contents
from lra.tasks.core.standard import GeneratedTask, count_option
from lra.tasks.core.task import register_task
from lra.tasks.core.writer import Writer
from lra.tasks.generators.pathfinder import draw_images
from lra.tasks.readers.pathfinder import CLASSES, read_pathfinder

# A literal alone would refuse the text "64" that comes from the command line.
Size = Annotated[
    Literal[32, 64, 128],
    pydantic.BeforeValidator(lambda size: int(size) if isinstance(size, str) else size),
]


@register_task("pathfinder")
class Pathfinder(GeneratedTask):
    """Whether a dashed path joins two dots, in an image of 32 x 32 pixels."""

    about = About("Pathfinder", "lra", place=4)
    version = 1
    _kind = "image"
    max_length = 32 * 32
    release_options = ("difficulty", "size")

    train_examples: int = count_option(160_000)
    validation_examples: int = count_option(20_000)
    test_examples: int = count_option(20_000)
    difficulty: Literal["trivial", "easy", "intermediate", "hard"] = option(
        "hard", "paths of 3 (not in the release), 6, 9 or 14 dashes"
    )
    shortest: int | None = option(None, "mix in paths from this many dashes up", ge=3, le=14)
    size: Size = option(32, "the side of an image; set max_length to its square")

    def build(self, writer: Writer, root: Path) -> Contents:
        self.generate(
            writer, lambda seed: draw_images(seed, self.size, self.difficulty, self.shortest)
        )
        return image_contents(GENERATED, CLASSES, self.size)

    def read(self, writer: Writer, path: Path) -> Contents:
        self.refuse_generator_options()
        if self.difficulty == "trivial":
            raise InputError("The release has no trivial images: they can only be generated.")
        return self.with_choices(read_pathfinder(writer, path, self.size, self.difficulty))
