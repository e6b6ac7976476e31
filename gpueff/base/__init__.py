"""What any program needs: errors, files, text, units, /proc, child processes and the log."""
