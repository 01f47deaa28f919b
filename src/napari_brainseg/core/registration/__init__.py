"""Registration, on arrays and affines.

- `mutual_information`: rigid, one contrast of a head to another.
- `symmetric`: rigid, two scans of one head, favouring neither.
- `affine`: the template to a head, in any orientation.
- `demons`: deformable, the template to a brain.
- `optical_flow`: deformable, two scans of one head.

Affines are homogeneous matrices, and points are the columns of an (ndim, n) array. Constants were
set by hand unless a comment gives their source.
"""
