"""`salf compare`: several optimizers on the same program, items and token budget."""
