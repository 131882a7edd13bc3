"""Declared runs: their configuration, folders, tracking and reports."""
