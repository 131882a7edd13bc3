"""Declared runs: their configuration, folders, tracking and reports."""

RESULT_FILE = "result.json"
"""What a run of any kind found, in its folder. Its report is rebuilt from this."""
