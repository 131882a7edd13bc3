import gc
import os
import signal

import pytest

import salf  # noqa: F401  (switches off the libraries' telemetry before any of them is imported)

# Collecting garbage among the libraries' millions of objects is slow, and finds little.
gc.set_threshold(50_000)
# The test workers share the cores, and PyTorch's threads spin while they wait for one.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A shell's background job ignores Ctrl-C, and would hand that on to the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def private_environment(tmp_path_factory):
    """Tests touch no cache, key or tracking server of the person who runs them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DSPY_CACHEDIR", str(tmp_path_factory.mktemp("dspy")))
        patch.setenv("SALF_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("SALF_TRACKING", "later")  # MLflow costs seconds a run; the tests of tracking switch it on
        for name in list(os.environ):
            if name.endswith("_API_KEY") or name == "MLFLOW_TRACKING_URI":
                patch.delenv(name)
        yield
