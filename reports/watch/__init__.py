"""The live view: an agent on each node sends frames, and the watcher draws them."""
