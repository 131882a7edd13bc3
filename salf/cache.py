"""Where results that can be computed again are kept."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(name: str) -> Path:
    """The folder `name` under $SALF_CACHE_DIR, or else under the user's cache folder. It may not exist yet."""
    return Path(os.environ.get("SALF_CACHE_DIR") or user_cache_path("salf")).expanduser() / name
