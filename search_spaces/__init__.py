"""The shipped studies, one YAML file a question."""
