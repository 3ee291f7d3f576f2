"""Runs a stored kernel if one serves, and counts what happened."""

from collections.abc import Sequence
from typing import Any

from . import _launches
from ._arrays import Array, Arrays, UnsupportedError
from ._database import counts


def try_tuned(name: str, arrays: Arrays, arguments: Sequence[Any]) -> Array | None:
    try:
        out = getattr(_launches, name)(arrays, *arguments)
    except _launches.DeclinedError as declined:
        counts[declined.outcome] += 1
        return None
    except UnsupportedError:
        counts["unsupported"] += 1
        return None
    counts["tuned"] += 1
    return out
