"""Optuna search: proposals are tried on validation data alone, and the best few become the cells of the study."""
