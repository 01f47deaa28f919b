"""DICOM: files to frames, frames to series, series to voxels, and labels back to DICOM SEG."""
