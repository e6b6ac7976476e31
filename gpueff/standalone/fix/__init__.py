"""`gpueff fix`: writes the advice from a script's runs into the script."""
