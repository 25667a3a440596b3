"""MLflow lives here and nowhere else. It mirrors the store, and can always be rebuilt from it."""
