"""What GPUs exist, which of them this site has, and who may request them."""
