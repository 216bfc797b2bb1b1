import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

os.environ["KNNREG_COMPILE"] = "wait"  # or which path a test takes would depend on the clock

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def shared():
    """Public tables and other tools' results, which are not ours to redistribute."""
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the reference tables are not in ../shared")
    return folder


@pytest.fixture(scope="session")
def examples():
    return ROOT / "examples"
