site_name: napari-brainseg
theme:
  name: material
  font: false
exclude_docs: |
  *.py
  __pycache__/
  !make_practice_data.py
markdown_extensions:
  - pymdownx.superfences
  - tables
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - Start: index.md
  - Tutorials:
      - tutorials/single-picture.md
      - tutorials/one-patient.md
      - tutorials/treated-patient.md
      - tutorials/study.md
      - tutorials/ms-study.md
      - tutorials/teaching.md
      - tutorials/comparing-methods.md
      - tutorials/scripting-napari.md
  - Using it:
      - widgets.md
      - editor.md
      - command-line.md
      - formats.md
      - api.md
  - Segmenting:
      - tumour.md
      - slices.md
      - tissue-and-lesions.md
      - refine.md
      - teaching.md
      - filters.md
  - Measuring:
      - measures.md
      - lesions.md
      - report.md
      - follow.md
      - response.md
      - radiomics.md
  - Studies:
      - cohorts.md
      - standard-space.md
      - export.md
  - Published methods:
      - methods.md
      - paper-pipelines.md
      - explain.md
      - compare.md
      - experiments.md
  - The project:
      - accuracy.md
      - speed.md
      - models.md
      - architecture.md
