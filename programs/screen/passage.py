"""What the screen reads of a text."""

import regex

from salf.appeals import without_appeals
from salf.text import clean, excerpt

READ_WORDS = 1000
# Far more than READ_WORDS can fill. It bounds the work that a huge text causes.
_MOST_CHARACTERS = 30 * READ_WORDS
_LINK_PATH = regex.compile(r"(https?://[A-Za-z0-9.-]+)/[!-~]*")


def passage(text: str) -> str:
    """The opening of `text`: cleaned, on one line, without self-endorsements, and with links cut to their host."""
    # The cut comes after cleaning, or padding with invisible characters would push the article out of sight.
    line = " ".join(clean(text).split())[:_MOST_CHARACTERS]
    return excerpt(without_appeals(_LINK_PATH.sub(r"\1", line)), READ_WORDS)
