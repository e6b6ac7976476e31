"""Chooses among the output formats, a file for each subject: runs, the site, GPU types."""
