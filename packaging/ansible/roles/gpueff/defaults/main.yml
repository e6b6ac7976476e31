# What the host is: collector (exactly one), compute, login or diskless.
gpueff_host: ""
# For diskless: the image's directory on this host. The role works in its chroot.
gpueff_image: ""

# The text of gpueff.toml, for the collector's host. Empty keeps the file that is there.
# All other hosts get the collector's file, with what setup has added to it.
gpueff_settings: ""

# A .deb or .rpm on the machine that runs Ansible. Empty if gpueff is installed already.
gpueff_package: ""
gpueff_command: /usr/bin/gpueff
# The uid and gid of the account gpueff, on hosts that lack it.
gpueff_uid: 60900
# Run the sacctmgr line that setup prints, which lets the account write comments.
gpueff_make_operator: true
# On Open OnDemand's web host, which is a login host here: add gpueff's app.
gpueff_ondemand: false

# Put setup's lines in each host's slurm.conf, and run `scontrol reconfigure`.
# Leave it off if something else writes that file: the role then prints the lines.
gpueff_edit_slurm_conf: false
gpueff_slurm_conf: /etc/slurm/slurm.conf
# Slurm's nodes that have the hooks but are not in this run, such as those booted from the image.
gpueff_ready_nodes: []

# The collector's host in the inventory. With several sites, set it, and give each its own play.
gpueff_collector: >-
  {{ groups.all | map('extract', hostvars) | selectattr('gpueff_host', 'defined')
     | selectattr('gpueff_host', 'eq', 'collector') | map(attribute='inventory_hostname') | join(',') }}
