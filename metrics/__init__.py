"""Rewards, scores and intervals, as pure functions."""
