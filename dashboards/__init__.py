"""Figures and the HTML report, drawn from the result files of a study alone."""
