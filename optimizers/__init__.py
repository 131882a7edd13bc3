"""The adversarial teleprompter, its steps, and stock optimizers behind the same interface."""
