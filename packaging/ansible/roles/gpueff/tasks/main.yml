- name: Check the variables
  ansible.builtin.assert:
    that:
      - gpueff_host in gpueff_setup_options
      - gpueff_host != 'diskless' or gpueff_image is match('/+[^/]')
      - gpueff_collector in groups.all
    fail_msg: >-
      Set gpueff_host to collector, compute, login or diskless. Exactly one host is the collector,
      and a diskless one needs gpueff_image, the full path of its image.
    quiet: true

- name: Install gpueff and its account
  ansible.builtin.import_tasks: install.yml

- name: Set up the collector's host
  ansible.builtin.include_tasks: collector.yml
  when: gpueff_host == 'collector'

- name: Set up the other hosts
  ansible.builtin.include_tasks: node.yml
  when: gpueff_host != 'collector'

- name: Add the app to Open OnDemand
  ansible.builtin.command: "{{ item }}"
  loop: "{{ gpueff_output | regex_findall('(?m)^ +(ln .* /var/www/ood/.*)') }}"
  changed_when: true
  when: gpueff_ondemand | bool

- name: Show the lines that slurm.conf lacks
  ansible.builtin.debug:
    msg: "{{ ['Once every node is set up, put these lines in slurm.conf:'] + gpueff_slurm_lines }}"
  when: gpueff_host == 'collector' and gpueff_lacks_lines and not gpueff_edit_slurm_conf | bool

- name: Put the hooks in slurm.conf
  ansible.builtin.include_tasks: slurm_conf.yml
  when: gpueff_edit_slurm_conf | bool and gpueff_lacks_lines
