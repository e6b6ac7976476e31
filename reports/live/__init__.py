"""The live view: frames from the nodes, drawn in a terminal."""
