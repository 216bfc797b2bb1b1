"""The bytes of a model file: a signature, a version, JSON, raw arrays and a checksum.

Nothing in it is code, and nothing is compressed, so it cannot unpack to more than its own size.
"""

import datetime as dt
import hashlib
import json
import math
import os
import struct
from collections.abc import Callable, Mapping
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from knnreg.errors import ModelFileError, SettingError
from knnreg.io.atomic import replacing

SIGNATURE = b"\x89KNNREG\n"
VERSION = 2
PREAMBLE = struct.Struct("<8sIQ")  # the signature, the version and the length of the JSON
CHECKSUM = 32  # bytes of SHA-256, over all that comes before
MOST_BYTES, MOST_JSON = 2**37, 2**30
DTYPES = ("<f8", "<i8", "<i4", "|b1")


def _interval(parts: list[Any]) -> Any:
    """pandas takes only its own times as ends, and both in one zone."""
    pd = import_module("pandas")
    left, right, closed = parts
    if isinstance(left, dt.datetime):
        left, right = pd.Timestamp(left), pd.Timestamp(right)
        if left.tz is not None:
            right = right.tz_convert(left.tz)
    elif isinstance(left, dt.timedelta):
        left, right = pd.Timedelta(left), pd.Timedelta(right)
    return pd.Interval(left, right, closed)


# Values that JSON lacks are written as {"tag": contents}, and so are dicts, whose keys may be any.
DECODERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "bytes": bytes.fromhex,
    "decimal": Decimal,
    "datetime": dt.datetime.fromisoformat,
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "timedelta": lambda microseconds: dt.timedelta(microseconds=microseconds),
    "tuple": tuple,
    "dict": dict,
    "objects": lambda cells: np.fromiter(cells, object, len(cells)),
    "interval": _interval,
    "period": lambda parts: import_module("pandas").Period(ordinal=parts[0], freq=parts[1]),
}


def is_model_file(path: str) -> bool:
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE or path.endswith(".knn")


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    def each(items: Any) -> list[Any]:
        return [item if type(item) is str else _encode(item, arrays) for item in items]

    if isinstance(value, np.ndarray) and value.dtype.kind in "fib":
        dtype = value.dtype.newbyteorder("<").str
        arrays.append(
            np.ascontiguousarray(value, dtype if dtype in DTYPES else f"<{value.dtype.kind}8")
        )
        return {"array": [arrays[-1].dtype.str, list(value.shape)]}
    if isinstance(value, np.ndarray | np.generic):
        plain = (
            value.astype(f"{value.dtype.kind}8[us]") if value.dtype.kind in "mM" else value
        ).tolist()
        return {"objects": each(plain)} if value.ndim else _encode(plain, arrays)
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": str(value)}
    if value is None or isinstance(value, bool | int | str):
        return value
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, Mapping) or hasattr(value, "to_dict"):
        return {"dict": [each(item) for item in dict(value).items()]}
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if isinstance(value, dt.timedelta):
        return {"timedelta": value // dt.timedelta(microseconds=1)}
    for tag, kind in (
        ("datetime", dt.datetime),
        ("date", dt.date),
        ("time", dt.time),
        ("decimal", Decimal),
    ):
        if isinstance(value, kind):
            return {tag: str(value)}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if type(value).__name__ == "Interval":
        return {"interval": each([value.left, value.right, value.closed])}
    if type(value).__name__ == "Period":
        return {"period": [value.ordinal, value.freqstr]}
    if isinstance(value, list | range | set | frozenset) or hasattr(value, "tolist"):
        return each(value)
    raise SettingError(
        f"A model file holds only data, so it cannot hold {value!r}. Use pickle for such a model."
    )


def write_document(document: Any, path: str | os.PathLike[str]) -> None:
    arrays: list[np.ndarray] = []
    text = json.dumps(_encode(document, arrays), allow_nan=False, separators=(",", ":")).encode()
    text += b" " * (-(PREAMBLE.size + len(text)) % 8)
    parts: list[Any] = [PREAMBLE.pack(SIGNATURE, VERSION, len(text)), text]
    for array in arrays:
        parts += [array.reshape(-1).view(np.uint8), bytes(-array.nbytes % 8)]
    if len(text) > MOST_JSON or sum(map(len, parts)) > MOST_BYTES - CHECKSUM:
        raise ModelFileError(
            "The model is beyond the limits of a model file: 128 GiB, 1 GiB of it text."
        )
    digest = hashlib.sha256()
    with replacing(path) as draft, draft.open("wb") as file:
        for part in parts:
            digest.update(part)
            file.write(part)
        file.write(digest.digest())


def read_document(path: str | os.PathLike[str]) -> Any:
    with Path(path).open("rb") as file:
        preamble = file.read(PREAMBLE.size)
        size = os.fstat(file.fileno()).st_size
        if not preamble.startswith(SIGNATURE):
            raise ModelFileError(f"{path} is not a knnreg model file.")
        if size < PREAMBLE.size + CHECKSUM:
            raise damaged(path, "it is cut short")
        _, version, length = PREAMBLE.unpack(preamble)
        if version > VERSION:
            raise ModelFileError(
                f"{path} has format version {version}, which is newer than this release's "
                f"{VERSION}. Upgrade knnreg."
            )
        if size > MOST_BYTES or length > MOST_JSON:
            raise ModelFileError(
                f"{path} is beyond the limits of a model file: 128 GiB, 1 GiB of it text."
            )
        file.seek(0)
        content = np.fromfile(file, np.uint8)
    if hashlib.sha256(content[:-CHECKSUM].data).digest() != content[-CHECKSUM:].tobytes():
        raise damaged(path, "its checksum does not match")
    offset = PREAMBLE.size + length

    def decode(tagged: dict[str, Any]) -> Any:
        nonlocal offset
        ((tag, value),) = tagged.items()
        if tag != "array":
            return DECODERS[tag](value)
        dtype, shape = np.dtype(DTYPES[DTYPES.index(value[0])]), value[1]
        start, count = offset, math.prod(map(int, shape)) * dtype.itemsize
        offset += count + -count % 8
        if min(shape, default=0) < 0 or offset > size - CHECKSUM:
            raise ValueError("an array is larger than the file")
        return content[start : start + count].view(dtype).reshape(shape)

    try:
        return json.loads(content[PREAMBLE.size : offset].tobytes(), object_hook=decode)
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        raise damaged(path, str(error)) from None


def damaged(path: str | os.PathLike[str], reason: str) -> ModelFileError:
    return ModelFileError(
        f"{path} is damaged: {reason}. Restore it from a copy, or fit the model again."
    )
