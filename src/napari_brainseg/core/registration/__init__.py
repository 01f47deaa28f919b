"""Registration, on arrays and affines.

- `mutual_information`: rigid, one contrast of a head to another.
- `symmetric`: rigid, two scans of one head, favouring neither.
- `affine`: the template to a head, in any orientation.
- `diffeomorphic`: deformable, a brain to the template. It gives a `deformation`.
- `demons`: a rough deformation of the template, on which taught models' features depend.
- `optical_flow`: deformable, two scans of one head.

Affines are homogeneous matrices, and points are the columns of an (ndim, n) array. Constants were
set by hand unless a comment gives their source.
"""
