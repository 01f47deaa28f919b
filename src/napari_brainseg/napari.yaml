name: napari-brainseg
display_name: Brain Segmentation
categories: [Segmentation, Image Processing, Measurement, IO]
contributions:
  commands:
    - id: napari-brainseg.workspace
      title: Open the panel with every tool
      python_name: napari_brainseg.plugin.widgets.entries:WorkspaceEntry
    - id: napari-brainseg.segment
      title: Outline a brain tumour, tissues or lesions
      python_name: napari_brainseg.plugin.widgets.entries:SegmentEntry
    - id: napari-brainseg.edit
      title: Check and correct any mask
      python_name: napari_brainseg.plugin.widgets.entries:EditEntry
    - id: napari-brainseg.preprocess
      title: Preprocess a brain scan
      python_name: napari_brainseg.plugin.widgets.entries:PreprocessEntry
    - id: napari-brainseg.cluster
      title: Cluster voxels by intensity
      python_name: napari_brainseg.plugin.widgets.entries:ClusterEntry
    - id: napari-brainseg.explain
      title: Step through a method, beside another
      python_name: napari_brainseg.plugin.widgets.entries:ExplainEntry
    - id: napari-brainseg.evaluate
      title: Measure, score and compare labels
      python_name: napari_brainseg.plugin.widgets.entries:EvaluateEntry
    - id: napari-brainseg.describe
      title: Describe lesions, and save a report
      python_name: napari_brainseg.plugin.widgets.entries:DescribeEntry
    - id: napari-brainseg.follow
      title: Follow lesions from visit to visit
      python_name: napari_brainseg.plugin.widgets.entries:FollowEntry
    - id: napari-brainseg.cohort
      title: Outline or measure a cohort
      python_name: napari_brainseg.plugin.widgets.entries:CohortEntry
    - id: napari-brainseg.review
      title: Review a cohort
      python_name: napari_brainseg.plugin.widgets.entries:ReviewEntry
    - id: napari-brainseg.teach
      title: Teach a model from your own outlines
      python_name: napari_brainseg.plugin.widgets.entries:TeachEntry
    - id: napari-brainseg.compare
      title: Compare methods over a cohort
      python_name: napari_brainseg.plugin.widgets.entries:CompareEntry
    - id: napari-brainseg.read
      title: Open a brain scan
      python_name: napari_brainseg.plugin.reader:get_reader
    - id: napari-brainseg.write_labels
      title: Save labels on the scan's own grid
      python_name: napari_brainseg.plugin.writer:save_labels
    - id: napari-brainseg.write_image
      title: Save an image on the scan's own grid
      python_name: napari_brainseg.plugin.writer:save_image
    - id: napari-brainseg.sample
      title: Generate a head with a tumour
      python_name: napari_brainseg.plugin.reader:sample_layers

  # Each but the first opens as a tab of the first.
  widgets:
    - { command: napari-brainseg.workspace, display_name: Workspace }
    - { command: napari-brainseg.segment, display_name: Segment }
    - { command: napari-brainseg.edit, display_name: Edit }
    - { command: napari-brainseg.describe, display_name: Describe }
    - { command: napari-brainseg.follow, display_name: Follow }
    - { command: napari-brainseg.cohort, display_name: Cohort }
    - { command: napari-brainseg.review, display_name: Review cohort }
    - { command: napari-brainseg.teach, display_name: Teach }
    - { command: napari-brainseg.preprocess, display_name: Preprocess }
    - { command: napari-brainseg.cluster, display_name: Cluster }
    - { command: napari-brainseg.explain, display_name: Explain }
    - { command: napari-brainseg.evaluate, display_name: Evaluate }
    - { command: napari-brainseg.compare, display_name: Compare on a cohort }

  menus:
    napari/layers/segment:
      - command: napari-brainseg.segment
      - command: napari-brainseg.cluster
    napari/layers/filter:
      - command: napari-brainseg.preprocess
    napari/layers/register:
      - command: napari-brainseg.preprocess
    napari/layers/measure:
      - command: napari-brainseg.evaluate
      - command: napari-brainseg.describe
      - command: napari-brainseg.follow

  readers:
    - command: napari-brainseg.read
      accepts_directories: true
      filename_patterns: [
        "*.nii", "*.nii.gz", "*.hdr", "*.hdr.gz", "*.img", "*.img.gz", "*.mgz", "*.mgh",
        "*.nrrd", "*.nhdr", "*.mha", "*.mhd",
        "*.png", "*.jpg", "*.jpeg", "*.bmp", "*.tif", "*.tiff", "*.gif", "*.webp",
        "*.dcm", "*.dicom", "*.ima",
        # DICOM files often end in a number or have no ending. A bare "*" would claim every format.
        "*.[0-9]", "*.[0-9][0-9]*",
        "[!.]", "[!.][!.]", "[!.][!.][!.]", "[!.][!.][!.][!.]", "[!.][!.][!.][!.][!.]",
        "[!.][!.][!.][!.][!.][!.]", "[!.][!.][!.][!.][!.][!.][!.]",
        "*[!.][!.][!.][!.][!.][!.][!.][!.]",
      ]

  writers:
    - command: napari-brainseg.write_labels
      display_name: Labels on the scan's grid
      layer_types: [labels]
      filename_extensions: [.nii.gz, .nii, .nrrd, .png, .tif, .tiff, .seg.nrrd, .dcm, .rtstruct.dcm]
    - command: napari-brainseg.write_image
      display_name: Image on the scan's grid
      layer_types: [image]
      filename_extensions: [.nii.gz, .nii, .nrrd, .png, .tif, .tiff]

  sample_data:
    - key: head
      display_name: Generated head with a tumour
      command: napari-brainseg.sample
