"""Remove terminal control characters from untrusted text, such as record values and snippets."""


def sanitize_line(text: str) -> str:
    """Replace every non-printable character of `text`, line breaks included, with a space."""
    return text if text.isprintable() else "".join(character if character.isprintable() else " " for character in text)


def sanitize_text(text: str) -> str:
    """Replace every non-printable character of `text`, except line breaks, with a space."""
    return "\n".join(map(sanitize_line, text.split("\n")))
