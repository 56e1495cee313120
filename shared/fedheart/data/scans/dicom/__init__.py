"""DICOM: an index of headers, stacks and loops, and segmentations in and out."""
