"""From stored outputs to metrics, statistics and tables."""
