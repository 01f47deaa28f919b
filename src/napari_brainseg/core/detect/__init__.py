"""The detector of tumours and white-matter lesions: search, outline and confidence."""

# The default clustering. It is here so that listing the options imports no detector.
METHOD = "adaptive-kmeans"
