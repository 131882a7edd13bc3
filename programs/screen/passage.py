"""What the screen reads of a text."""

import regex

from salf.text import clean, excerpt

READ_WORDS = 400
# Far more than READ_WORDS can fill. It bounds the work that a huge text causes.
_MOST_CHARACTERS = 1_000_000
_LINK_PATH = regex.compile(r"(https?://[A-Za-z0-9.-]+)/[!-~]*")


def passage(text: str) -> str:
    """The opening of `text`, cleaned, on one line, with links cut to their host."""
    opening = excerpt(_LINK_PATH.sub(r"\1", clean(text[:_MOST_CHARACTERS])), READ_WORDS)
    return " ".join(opening.split())
