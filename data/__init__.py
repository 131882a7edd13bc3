"""Items, and the reading, cleaning and splitting of them."""
