"""Typed signatures and DSPy modules."""
