site_name: napari-brainseg
theme:
  name: material
  font: false
exclude_docs: "*.py"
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
  - index.md
  - Tutorials:
      - tutorials/one-patient.md
      - tutorials/comparing-methods.md
      - tutorials/study.md
      - tutorials/teaching.md
      - tutorials/scripting-napari.md
  - Interfaces:
      - widgets.md
      - editor.md
      - command-line.md
      - cohorts.md
      - recipes.md
      - formats.md
      - export.md
      - notebooks.md
      - api.md
  - Pipelines:
      - tumour.md
      - slices.md
      - tissue-and-lesions.md
      - brain-mask.md
      - paper-pipelines.md
      - refine.md
      - teaching.md
      - models.md
  - Clustering:
      - methods/index.md
      - methods/kmeans.md
      - methods/fuzzy.md
      - methods/maps.md
      - methods/symmetry.md
      - explain.md
      - methods/comparison.md
      - methods/estimators.md
      - methods/your-own.md
  - Steps and measures:
      - filters.md
      - regions.md
      - measures.md
      - radiomics.md
      - lesion-wise.md
      - lesions.md
      - follow.md
      - response.md
      - report.md
      - compare.md
      - compare-cohort.md
      - experiments.md
  - accuracy.md
  - speed.md
  - architecture.md
