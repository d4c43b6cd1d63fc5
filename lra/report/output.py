"""Write a report's files, and remove those of an earlier report that no longer apply."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from lra.common.files import write_atomically

MANIFEST = ".report-files"
_SUBFOLDERS = ("tables", "figures")


def replace_files(out: Path, files: Mapping[str, str | bytes]) -> None:
    """A file is deleted only if the last report wrote it, and nobody has changed it since."""
    manifest = out / MANIFEST
    earlier = set(manifest.read_bytes().splitlines()) if manifest.exists() else set()
    contents = {name: c.encode() if isinstance(c, str) else c for name, c in files.items()}
    current = {_entry(name, content) for name, content in contents.items()}
    # Until the clean-up is over, list both, so that an interrupted report leaves no orphans.
    _write_manifest(manifest, earlier | current)
    for name, content in contents.items():
        write_atomically(out / name, content)
    listed = {entry.partition(b"  ")[2].decode(errors="replace") for entry in earlier}
    for path in [path for folder in _SUBFOLDERS for path in (out / folder).glob("*")]:
        name = path.relative_to(out).as_posix()
        if name in listed - contents.keys() and _entry(name, path.read_bytes()) in earlier:
            path.unlink()
    _write_manifest(manifest, current)


def _entry(name: str, content: bytes) -> bytes:
    return f"{hashlib.sha256(content).hexdigest()}  {name}".encode()


def _write_manifest(path: Path, entries: set[bytes]) -> None:
    by_name = sorted(entries, key=lambda entry: entry.split()[::-1])
    write_atomically(path, b"".join(entry + b"\n" for entry in by_name))
