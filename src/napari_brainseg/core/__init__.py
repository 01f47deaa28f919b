"""Arrays in, arrays out: no user files, napari or Qt."""
