"""The pipelines of four papers, each in two forms.

The default form ends in our tumour rule, on a `Brain`. The published form has the paper's steps and
no others, on a `Picture`. Its constants are the paper's or the plainest choice, and must never be
tuned on real scans: docs/paper-pipelines.md lists them.

A default form works on at most 256 voxels a side, and does not correct the bias field. The papers
give few numbers, so its constants are ours. Its `Brain.z` is brightness in widths above the mode of
normal tissue.
"""
