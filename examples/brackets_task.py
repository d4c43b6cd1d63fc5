"""A task plug-in. Try it with: lra run --plugin examples/brackets_task.py --tasks brackets"""

import random
from collections.abc import Iterator

import lra


@lra.register_task("brackets")
class Brackets(lra.Task):
    """Whether the last bracket closes the first, with noise in between."""

    max_length = 256
    source = "generated"
    train_examples: int = lra.option(2000, "how many to generate", ge=10)

    def examples(self, split: str) -> Iterator[tuple[str, int]]:
        rng = random.Random(split)
        for _ in range(self.train_examples if split == "train" else 500):
            first, last = rng.randrange(2), rng.randrange(2)
            noise = "".join(rng.choices("abcdef", k=rng.randint(64, 254)))
            yield "(["[first] + noise + ")]"[last], int(first == last)
