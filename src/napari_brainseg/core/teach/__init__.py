"""Models that are taught from a user's own outlines: features, training, file and inference."""

# The note on a model's labels for one of its own teaching cases. Reading it here loads no model.
TAUGHT_ON = "The model was taught on this scan, so a score on it overstates the model's accuracy."
