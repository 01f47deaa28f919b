"""What each of the detectors' stages did, in a sentence."""

BRAIN = "The brain was found, or taken from the mask that was given."

IN_VOLUME = {
    "brain": BRAIN,
    "z": "Shading was removed, and intensity was measured from that of healthy tissue, in units "
    "of its spread.",
    "signal": "Networks gave each voxel a probability of disease, from its intensities, "
    "its surroundings and its mirror image.",
    "rough outline": "Each likely piece was kept or dropped by its size, shape and place. "
    "Clustering then draws the edge at full resolution.",
}
IN_SLICE = {
    "brain": f"{BRAIN} The network itself looks at the whole picture.",
    "z": "This shows how far each pixel's intensity lies from that of healthy tissue. The network "
    "does not use it.",
    "signal": "A convolutional network gave each pixel a probability of being tumour.",
    "rough outline": "These pixels are more likely tumour than not. Clustering then settles the "
    "edge, and unlikely pieces are dropped.",
}
