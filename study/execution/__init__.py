"""Runs fits through Ray Tune. No other package imports Ray.

A module named `*_client` runs in the command's process, and starts or reaches the process that runs `*_main`.
"""
