"""Computes what each chart shows. The `dashboards` package draws them."""
