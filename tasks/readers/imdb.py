"""The IMDb reviews of Maas et al. (2011), as `aclImdb` or as TFDS prepared them."""

import re
from pathlib import Path

from lra.common.errors import InputError
from lra.tasks.core.manifest import Contents, text_contents
from lra.tasks.core.writer import Writer
from lra.tasks.readers import tfds
from lra.tasks.readers.sources import Member, read_files
from lra.tasks.readers.tables import lines

TFDS_NAME = "imdb_reviews"
CLASSES = ["neg", "pos"]
RELEASE_COUNTS = (25_000, 0, 25_000)


def read_imdb(writer: Writer, source: Path) -> Contents:
    found: set[tuple[str, str]] = set()

    def restart() -> None:
        writer.clear()
        found.clear()

    def read(member: Member, match: re.Match[str]) -> None:
        split, sentiment = match[1].lower(), match[2].lower()
        member.check_size()
        review = "".join(lines(member)).encode().strip()
        if not review:
            raise InputError(f"{member.where}: the review is empty.")
        writer.add(split, CLASSES.index(sentiment), review)
        found.add((split, sentiment))

    if folder := tfds.find_in(source, TFDS_NAME):
        tfds.read_tfds(writer, folder)
    else:
        pattern = r"(train|test)/(neg|pos)/[^/]+\.txt"
        expected = "IMDb reviews (train/pos/*.txt and so on)"
        read_files(source, pattern, read, restart=restart, expected=expected, in_release=False)
        if absent := {(split, name) for split in ("train", "test") for name in CLASSES} - found:
            raise InputError(f"{source}: there are no reviews in {'/'.join(min(absent))}.")
    name = "IMDb" if writer.counts() == RELEASE_COUNTS else "IMDb-format files"
    return text_contents(name, CLASSES)
