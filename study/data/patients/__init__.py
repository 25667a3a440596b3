"""Which images are one patient's: from tables, paths and DICOM headers."""
