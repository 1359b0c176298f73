"""Where genelang keeps what it has compiled."""

from __future__ import annotations

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """The user's own, since what lies there is run."""
    return Path(os.environ.get("GENELANG_CACHE") or platformdirs.user_cache_dir("genelang"))
