"""The process that talks to MLflow: `python -m salf.experiments.tracking.worker FOLDER`.

Each line on standard input asks for a sync of the folder's plan. After the line `finish` it exits, having printed the
reason if the last sync failed.
"""

import gc
import os
import sys
from pathlib import Path
from queue import SimpleQueue
from threading import Thread

from salf.experiments.tracking.plan import Plan
from salf.experiments.tracking.store import TrackingFolder


def main() -> None:
    requests: SimpleQueue[str] = SimpleQueue()
    Thread(target=_listen, args=(requests,), daemon=True).start()
    report = sys.stdout
    sys.stdout = sys.stderr
    # Collecting while MLflow's 2,000 modules load finds no garbage and takes a quarter of the time.
    gc.set_threshold(200_000)
    from salf.experiments.tracking.syncing import sync

    place = TrackingFolder(Path(sys.argv[1]))
    uri = place.uri
    while True:
        request = requests.get()
        while not requests.empty():
            request = requests.get()
        failure = ""
        try:
            sync(Plan.model_validate_json(place.plan.read_bytes()), place, uri)
        except Exception as error:
            failure = (str(error) or type(error).__name__)[:2000]
        if request == "finish":
            print(failure, end="", file=report, flush=True)
            os._exit(1 if failure else 0)


def _listen(requests: SimpleQueue[str]) -> None:
    for line in sys.stdin:
        requests.put(line.strip())
    # The run was killed. A sync can stop anywhere, and the resumed run completes it.
    os._exit(1)


if __name__ == "__main__":
    main()
