"""From cells and data to the fits that a study needs."""
