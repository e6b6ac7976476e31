"""What any program needs: errors, files, text, units, /proc, children, retries and the log."""
