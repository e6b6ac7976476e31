"""What an admin runs: setup, doctor, and the commands that write the database."""
