"""A study as one Slurm job. `submit` runs on the login node, `batch` is the job, and `allocation` spreads its Ray."""
