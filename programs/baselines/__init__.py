"""The detectors that the SALF paper compares with, and two floors. `training.train_baseline` trains any of them."""

NAMES = ("majority", "tfidf", "endef", "arg", "arg-d")
