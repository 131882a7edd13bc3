"""The compile run."""
