"""``python -m napari_brainseg`` is the ``brainseg`` command."""

from napari_brainseg.cli import main

if __name__ == "__main__":
    main()
