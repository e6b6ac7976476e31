"""From a question about jobs to judged runs. It prints nothing."""
