galaxy_info:
  author: The gpueff authors
  description: Sets up gpueff on a Slurm cluster's hosts and diskless images
  license: MIT
  min_ansible_version: "2.14"
