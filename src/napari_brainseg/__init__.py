"""Outline tumours, tissues and lesions in brain MRI by clustering."""

import lazy_loader

__version__ = "0.4.0"

# Lazy, so that napari's start-up and `brainseg --help` load no numerical library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
