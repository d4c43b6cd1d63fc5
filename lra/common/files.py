"""Where things are kept, and how to write a file so that a crash leaves it whole or absent."""

import os
import secrets
from pathlib import Path

import platformdirs


def cache_dir() -> Path:
    """The home of prepared data, compiled programs and device locks."""
    return Path(os.environ.get("LRA_CACHE_DIR") or platformdirs.user_cache_dir("lra"))


def write_atomically(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
