"""`sim`: a free stand-in for a language model, for rehearsals and tests. Its results are no evidence of accuracy."""
