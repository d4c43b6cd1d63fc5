"""Turns image files into 8-bit grey tokens, and keeps count of those that cannot be read."""

import io
import warnings
from typing import TYPE_CHECKING

import numpy as np

from lra.common.errors import InputError
from lra.tasks.readers.sources import Member

if TYPE_CHECKING:
    from PIL.Image import Image

SUFFIXES = r"\.(?:png|jpe?g|bmp|gif|tiff?|webp|p[bgp]m)"
MAX_UNREADABLE = 0.01
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_GREY_WEIGHTS = (0.2989, 0.5870, 0.1140)


def grey(colours: np.ndarray) -> np.ndarray:
    """Red, green and blue on the last axis, as one 8-bit value."""
    red, green, blue = (colours[..., index] * w for index, w in enumerate(_GREY_WEIGHTS))
    return np.rint(red + green + blue).astype(np.uint8)


def image_tokens(image: "Image", side: int) -> bytes:
    """Grey pixels in raster order. An image of another size is scaled and cropped to fit."""
    from PIL import Image, ImageOps

    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode != "L":
        image = image.convert("RGBA" if "transparency" in image.info else "RGB").convert("RGB")
    if image.size != (side, side):
        image = ImageOps.fit(ImageOps.exif_transpose(image), (side, side), Image.Resampling.BOX)
    return image.tobytes() if image.mode == "L" else grey(np.asarray(image)).tobytes()


def decode(member: Member, side: int, *, resize: bool) -> bytes | None:
    """The tokens of an image file, or None if it is unreadable."""
    from PIL import Image

    content = io.BytesIO(member.read())
    try:
        with (
            warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning),
            Image.open(content, formats=_FORMATS) as image,
        ):
            if not resize and image.size != (side, side):
                raise InputError(
                    f"{member.where}: {image.width} x {image.height} pixels, but this task has "
                    f"{side} x {side}."
                )
            return image_tokens(image, side)
    except InputError:
        raise
    except Exception:  # Pillow's decoders raise all sorts for damaged files
        return None


def unreadable_notes(unreadable: list[str], total: int) -> list[str]:
    """What to tell the user about skipped images. Too many are an error."""
    if not unreadable:
        return []
    examples = ", ".join(unreadable[:3]) + (", ..." if len(unreadable) > 3 else "")
    count = f"{len(unreadable):,} of {total:,} images"
    if len(unreadable) > MAX_UNREADABLE * total:
        raise InputError(f"{count} are unreadable, which is more than 1%: {examples}")
    return [f"Skipped {count} as unreadable: {examples}"]
