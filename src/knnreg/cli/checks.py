"""Whatever can be refused is, before any work."""

import os
from collections.abc import Sequence

from knnreg.cli.options import Options, Texts, read_ks
from knnreg.errors import SettingError


def check_arguments(
    inputs: Sequence[str | None],
    outputs: Sequence[str | None],
    at: Texts = None,
    level: float | None = None,
) -> None:
    from knnreg.io.atomic import check_destination
    from knnreg.io.parquet import parquet_files

    paths = [path for path in inputs if path is not None]
    if paths.count("-") > 1:
        raise SettingError("Only one of the tables can come from standard input.")
    if at and len(paths) > 1 and "=" in paths[1] and not os.path.exists(paths[1]):
        raise SettingError(f"Each value needs an --at of its own, as in --at {paths[1]}.")
    if at and len(paths) > 1:
        raise SettingError("Give either a file of queries or --at, not both.")
    paths = ["/dev/stdin" if path == "-" else path for path in paths]
    for output in filter(None, outputs):
        check_destination(
            output, [file for path in paths for file in parquet_files(path) or [path]]
        )
    if level is not None:
        from knnreg.intervals.conformal import check_level

        check_level(level)


def require_one_k(options: Options) -> None:
    if options.k is not None and len(read_ks(options.k)) > 1:
        raise SettingError(
            "Here -k takes one number. To compare several, use knnreg explain or knnreg tune."
        )


def check_model_file(path: str, options: Options) -> None:
    from knnreg.io.writing import EXTENSIONS

    require_one_k(options)
    if os.path.splitext(path)[1].lower() in EXTENSIONS:
        raise SettingError(f"{path} names a table, and a model is not one. End its name in .knn.")
    if options.exclude:
        raise SettingError(
            "--exclude holds for one call, and is not saved. Use knnreg update --drop IDS."
        )
