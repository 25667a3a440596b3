"""Plumbing that every stage uses: hashing, atomic files, child processes and progress bars."""
