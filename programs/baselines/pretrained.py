"""Loading from the hub or a folder."""

from collections.abc import Iterator
from contextlib import contextmanager

import transformers
from safetensors import SafetensorError

from salf.errors import InputError
from salf.models.local.loading import no_loading_bar


@contextmanager
def loading(what: str) -> Iterator[None]:
    """Explain a failure in one line, and hide the table of checkpoint weights that we have no use for."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        with no_loading_bar():
            yield
    except (OSError, ValueError, SafetensorError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot load {what}: give a hub id or folder with safetensors weights ({reason})") from error
    finally:
        transformers.logging.set_verbosity(verbosity)
