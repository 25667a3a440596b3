"""From a finished study to a folder that scores new images. Nothing here starts Ray."""
