"""The form in which text is stored for a search, and searched for."""

import unicodedata

MAX_TEXT_CHARS = 500
"""The longest that the `text` filter takes."""


def search_form(text: str) -> str:
    """Text with letter case, and the ways that Unicode has of writing one letter, taken out."""
    if text.isascii():
        folded = text.lower()
    else:
        # Turkish pairs İ with i and I with ı, so all four count as one letter.
        folded = unicodedata.normalize("NFKC", text).casefold().replace("i\u0307", "i").replace("ı", "i")
        folded = unicodedata.normalize("NFC", folded)
    return folded.replace("\0", "\ufffd")


def text_form(text: str) -> str:
    """As `search_form`, and a line break or any other white space counts as one space."""
    form = search_form(text)
    # Most prose has only single spaces, and looking for another kind is quicker than splitting.
    return form.strip() if form.isprintable() and "  " not in form else " ".join(form.split())
