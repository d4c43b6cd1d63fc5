"""Small models and steps, as several test files need them."""

import pytest

from lra.common.settings import Inputs, Settings
from lra.config.rows import parse_row
from lra.models import built_in_names
from lra.models.core.encoder import Part
from lra.training.objectives import objective_for
from lra.training.steps import Steps

BUILT_IN_MODELS = built_in_names()


def slow_but_for(*usual, among=BUILT_IN_MODELS):
    """Parameters: `make test` runs the usual ones, and `make test-slow` the rest."""
    return [n if n in usual else pytest.param(n, marks=pytest.mark.slow) for n in among]


def parts_of(text):
    return Part.named(parse_row(text).parts)


class Built:
    """A row's model. The keywords are settings, and the fields of `Inputs`."""

    def __init__(self, row="softmax", **given):
        given = {"vocab_size": 9, "num_classes": 3} | given
        inputs = Inputs(**{key: given.pop(key) for key in Inputs.model_fields if key in given})
        assert given.keys() <= Settings.model_fields.keys()
        self.settings, self.objective = Settings(**given), objective_for(inputs)
        parts = parts_of(row) if isinstance(row, str) else row
        self.model = self.objective.model(self.settings, parts)

    def steps(self, layout, buckets=None):
        buckets = buckets or (self.settings.max_length,)
        return Steps(self.model, self.objective, self.settings, layout, buckets)
