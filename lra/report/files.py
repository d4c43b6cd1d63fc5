"""Write a report's files. Only what a report wrote, and nobody changed since, is ever removed."""

import hashlib
import os
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from lra.common.files import write_atomically

MANIFEST = ".report-files"
_SUBFOLDERS = ("tables", "figures")


def replace_files(out: Path, files: Mapping[str, str | bytes]) -> dict[Path, Path]:
    """Returns whatever of the user's was in the way, and where each is now."""
    manifest = out / MANIFEST
    earlier = set((_content(manifest) or b"").splitlines())
    contents = {name: c.encode() if isinstance(c, str) else c for name, c in files.items()}
    current = {_entry(name, content) for name, content in contents.items()}
    in_the_way = [out / name for name in _SUBFOLDERS if not (out / name).is_dir()]
    in_the_way += [manifest] * (_content(manifest) is None)
    in_the_way += [out / name for name in contents if not _is_listed(out, name, earlier | current)]
    kept = {path: _keep(path) for path in in_the_way if os.path.lexists(path)}
    # Until the clean-up is over, list both, so that an interrupted report leaves no orphans.
    _write_manifest(manifest, earlier | current)
    for name, content in contents.items():
        write_atomically(out / name, content)
    for path in [*out.glob("*.csv"), *(p for name in _SUBFOLDERS for p in (out / name).glob("*"))]:
        name = path.relative_to(out).as_posix()
        if name not in contents and _is_listed(out, name, earlier):
            path.unlink()
    _write_manifest(manifest, current)
    return kept


def _content(path: Path) -> bytes | None:
    """None unless it is a plain file, as all of a report's are."""
    is_plain = os.access(path, os.R_OK) and path.is_file() and not path.is_symlink()
    return path.read_bytes() if is_plain else None


def _is_listed(out: Path, name: str, entries: set[bytes]) -> bool:
    # A user's file may be huge, and is read only if a report had one of this name.
    if not any(entry.endswith(b"  " + os.fsencode(name)) for entry in entries):
        return False
    content = _content(out / name)
    # Git may have changed the line ends on checkout, which is no edit.
    versions = [] if content is None else [content, content.replace(b"\r\n", b"\n")]
    return any(_entry(name, version) in entries for version in versions)


def _keep(path: Path) -> Path:
    """Rename it in its folder, where links still work. Only an exact copy is written over."""
    content = _content(path)
    marks = ("kept" if number == 1 else f"kept-{number}" for number in count(1))
    copies = (path.with_name(f"{path.stem}.{mark}{path.suffix}") for mark in marks)
    return path.replace(
        next(
            copy
            for copy in copies
            if not os.path.lexists(copy) or (content is not None and _content(copy) == content)
        )
    )


def _entry(name: str, content: bytes) -> bytes:
    return os.fsencode(f"{hashlib.sha256(content).hexdigest()}  {name}")


def _write_manifest(path: Path, entries: set[bytes]) -> None:
    by_name = sorted(entries, key=lambda entry: entry.split()[::-1])
    write_atomically(path, b"".join(entry + b"\n" for entry in by_name))
