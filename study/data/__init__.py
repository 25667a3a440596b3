"""From files as they are shipped to pixels, groups and splits."""
