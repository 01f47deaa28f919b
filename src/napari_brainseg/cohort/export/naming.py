"""Names in the few characters that other tools allow."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

_LONGEST = 60  # characters; a BIDS file name holds several of these, within 255


def plain_names(names: Iterable[str], *, prefix: str = "", separator: str = "") -> dict[str, str]:
    """Each name in ASCII letters, digits and `separator`, distinct in any letter case.

    Names that would be confused all get a code. `prefix` is dropped where a name starts with it.
    """

    def plain(name: str) -> str:
        letters = unicodedata.normalize("NFKD", name.removeprefix(prefix)).encode("ascii", "ignore")
        return separator.join(re.findall("[A-Za-z0-9]+", letters.decode()))[:_LONGEST]

    def code(name: str) -> str:
        return "x" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]

    short = {name: plain(name) for name in names}
    taken = Counter(each.lower() for each in short.values())
    return {
        name: each if each and taken[each.lower()] == 1 else each + code(name)
        for name, each in short.items()
    }
