"""The detector of tumours and white-matter lesions: search, outline and confidence.

Thresholds were set by hand unless a comment gives their source.
"""

from collections.abc import Collection

# The default clustering. It is here so that listing the options imports no detector.
METHOD = "adaptive-kmeans"


def shows_parts(contrasts: Collection[str]) -> bool:
    """Whether these contrasts tell oedema, core and enhancement apart."""
    return "t1ce" in contrasts and len(contrasts) > 1
