import re
import unicodedata


def slugify(title: str) -> str:
    plain = unicodedata.normalize("NFKD", title.casefold()).encode("ascii", "ignore").decode()
    pieces = re.split(r"\W+", plain)
    return "-".join(piece for piece in pieces if piece)
