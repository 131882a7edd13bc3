import subprocess
import sys

import pytest

from salf.models.journal import Journal

DYING = """
import os, pathlib, sys
from salf.models.journal import Journal
journal = Journal(pathlib.Path(sys.argv[1]))
with journal.calling(0.25), journal.calling(0.5):
    with journal.calling(4.0):
        pass
    if sys.argv[2] == "interrupted":
        journal.close()
    os._exit(0)
"""


def dollars_spent(folder):
    journal = Journal(folder)
    cost = journal.spent().cost
    journal.close()
    return cost


@pytest.mark.parametrize("how", ["killed", "interrupted"])
def test_calls_in_flight_when_a_process_ends_count_in_full_and_once(tmp_path, how):
    for _ in range(2):
        subprocess.run([sys.executable, "-c", DYING, tmp_path, how], check=True)
    assert [dollars_spent(tmp_path), dollars_spent(tmp_path)] == [1.5, 1.5]


def test_a_call_that_ended_counts_only_if_it_was_written_off(tmp_path):
    journal = Journal(tmp_path)
    with pytest.raises(TimeoutError), journal.calling(4.0):
        raise TimeoutError
    with journal.calling(0.25):
        journal.write_off(0.25)
    journal.close()
    assert [path.name for path in tmp_path.iterdir()] == ["calls.sqlite"]
    assert dollars_spent(tmp_path) == 0.25
