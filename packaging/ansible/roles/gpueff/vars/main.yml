gpueff_root: "{{ gpueff_image if gpueff_host == 'diskless' else '' }}"
gpueff_chroot: "{{ ['chroot', gpueff_root] if gpueff_root else [] }}"
gpueff_config: /etc/gpueff/gpueff.toml
gpueff_setup_options:
  collector: []
  compute: [--no-database]
  login: [--no-database]
  diskless: [--image]

# What setup printed on the collector's host, in this run.
gpueff_steps: "{{ hostvars[gpueff_collector].gpueff_output | default('') }}"
gpueff_slurm_lines: >-
  {{ gpueff_steps | regex_findall('(?m)^(?:Prolog|Epilog|TaskEpilog|PrologFlags)=.*') }}
gpueff_slurm_keys: "{{ gpueff_slurm_lines | map('split', '=') | map('first') | unique | join('|') }}"
gpueff_lacks_lines: >-
  {{ gpueff_host != 'diskless' and gpueff_slurm_lines | length > 0
     and gpueff_output | default('') is search("Put these lines|slurm.conf lacks") }}
