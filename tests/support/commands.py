"""Runs the command line in this process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

from salf.cli import main

SMALL = [
    "--encoder",
    "none",
    "--entailment-model",
    "none",
    "--rounds",
    "2",
    "--batch-items",
    "8",
    "--val-items",
    "8",
    "--test-items",
    "8",
    "--steps",
    "1",
]


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


def run(*words, expect=0):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = main([str(word) for word in words])
    assert code == expect, err.getvalue()
    return Result(code, out.getvalue(), err.getvalue())


def compile_small(data, out, *words, expect=0):
    return run("compile", data, "--out", out, "--json", *SMALL, *words, expect=expect)


def hosted(server, model="openai/gpt-4o-mini"):
    return ["--model", model, "--api-base", server.url]


def detector_files(folder):
    return {path.name: path.read_bytes() for path in (folder / "detector").iterdir()}
