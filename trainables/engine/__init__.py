"""Runs any method: the training loop, batches, devices, precision, checkpoints and speed."""
