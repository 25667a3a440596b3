"""Synthetic images for demos."""
