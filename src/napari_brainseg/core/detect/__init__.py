"""Tumours and white-matter lesions: normalise, compute features, score, outline."""

# The default clustering. It is here so that listing the options imports no detector.
METHOD = "adaptive-kmeans"
