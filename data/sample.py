"""The bundled sample: 60 short, fictional, model-written items. It shows a run and measures nothing."""

from pathlib import Path

SAMPLE_NAME = "sample"
SAMPLE_PATH = Path(__file__).with_name("sample.jsonl")
