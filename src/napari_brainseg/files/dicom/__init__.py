"""DICOM: files to frames, frames to series, series to voxels, and labels to SEG or RTSTRUCT."""
