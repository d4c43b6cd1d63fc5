"""What a prepared folder says about itself, and the names of its files."""

import json
from pathlib import Path
from typing import Literal

import numpy as np
import pydantic

from lra.common.errors import InputError

FORMAT_VERSION = 1
SPLITS = ("train", "validation", "test")
MAX_CLASSES = 1000
GENERATED = "generated"
SYNTHETIC = "synthetic"

MANIFEST_FILE = "manifest.json"
TOKENS_FILE = "tokens.bin"  # every distinct document once, end to end
OFFSETS_FILE = "offsets.npy"  # where each document starts, then where the last one ends


def split_file(split: str) -> str:
    """The file with one row per example: its label, then the number of each of its documents."""
    return f"{split}.npy"


class Contents(pydantic.BaseModel, defer_build=True):
    """How to read a task's tokens and labels."""

    source: str
    kind: Literal["tokens", "text", "image", "listops"]
    vocab_size: int = pydantic.Field(gt=0, lt=2**31)
    num_classes: int = pydantic.Field(ge=2, le=MAX_CLASSES)
    segments: int = pydantic.Field(1, ge=1, le=2)
    class_names: list[str] = []
    image_side: int = 0

    @property
    def token_shift(self) -> int:
        """Text is stored as bytes and served as byte + 1, as in the official loader."""
        return int(self.kind == "text")

    @property
    def token_type(self) -> np.dtype:
        return np.min_scalar_type(self.vocab_size - 1 - self.token_shift).newbyteorder("<")


def text_contents(source: str, class_names: list[str], segments: int = 1) -> Contents:
    return Contents(
        source=source,
        kind="text",
        vocab_size=257,
        num_classes=len(class_names),
        segments=segments,
        class_names=class_names,
    )


def image_contents(source: str, class_names: list[str], side: int) -> Contents:
    return Contents(
        source=source,
        kind="image",
        vocab_size=256,
        num_classes=len(class_names),
        class_names=class_names,
        image_side=side,
    )


class Manifest(pydantic.BaseModel, defer_build=True):
    format_version: int = FORMAT_VERSION
    contents: Contents
    fingerprint: str
    examples: dict[str, int]
    documents: int
    tokens: int
    notes: list[str] = []  # what a user should know, such as skipped images


def damaged(folder: Path, cause: object) -> InputError:
    return InputError(
        f"{folder}: the prepared data is damaged ({cause}). "
        f"Prepare it again: lra data prepare {folder.parent.name} --force"
    )


def read_manifest(folder: Path) -> Manifest:
    try:
        fields = json.loads((folder / MANIFEST_FILE).read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder}: data format {fields['format_version']} comes from a newer lra; "
                f"this one reads formats up to {FORMAT_VERSION}. Upgrade lra."
            )
        return Manifest.model_validate(fields)
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise damaged(folder, f"{MANIFEST_FILE} cannot be read") from error
