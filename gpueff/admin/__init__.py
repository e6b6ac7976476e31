"""What an admin runs: setup, doctor, collect, notify, report and void."""
