"""Recognises a dataset's layout, and lists its images with their labels."""
