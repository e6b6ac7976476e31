"""Keeps other people's text from acting on a terminal."""


def printable(text: str) -> str:
    """Shows control characters, line breaks and direction marks as escapes, such as \\x1b."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
