"""One run from start to end, and the estimate, status and clean-up around it."""
