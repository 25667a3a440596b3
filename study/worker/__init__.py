"""Trains fits on one node. Nothing here knows of Ray."""
