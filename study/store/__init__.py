"""What is kept in the output folder, on a disk or in a bucket."""
