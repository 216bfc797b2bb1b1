"""Writes a file so that its name holds either the old contents or the whole of the new."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from knnreg.errors import SettingError


def check_destination(path: str | os.PathLike[str], inputs: Iterable[str] = ()) -> None:
    destination = Path(path)
    if destination.exists() and not destination.is_file():
        raise SettingError(
            f"{path} is not a regular file, so it cannot be written. Give a file's name."
        )
    if not destination.resolve().parent.is_dir():
        raise SettingError(
            f"There is no folder {destination.parent} to write {destination.name} in."
        )
    for each in inputs:
        if destination.exists() and Path(each).exists() and destination.samefile(each):
            raise SettingError(
                f"{path} is also an input, and will not be overwritten. Choose another name."
            )


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields an empty file beside the destination, which takes its place if all goes well."""
    check_destination(path)
    destination = Path(path).resolve()
    draft = destination.with_name(f".{destination.name[:40]}.{secrets.token_hex(4)}.part")
    try:
        draft.touch(exist_ok=False)
        if destination.exists():
            shutil.copymode(destination, draft)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(destination)
    except OSError as error:
        if error.filename in (None, str(draft)):  # the user knows it by its final name
            raise OSError(error.errno, error.strerror or str(error), str(path)) from None
        raise
    finally:
        draft.unlink(missing_ok=True)
