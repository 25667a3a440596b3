"""From a study file to checked cells."""
