"""Statistics over readings, in constant memory."""
