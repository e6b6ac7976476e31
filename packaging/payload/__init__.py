"""The files that the deb and the RPM have in common."""
