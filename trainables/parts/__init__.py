"""What several methods share: base classes, losses and features."""
