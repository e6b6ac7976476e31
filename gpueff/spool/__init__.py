"""Every path and permission in the local and the shared directory."""
