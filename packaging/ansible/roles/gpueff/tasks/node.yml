- name: Check that the collector's host has not failed
  ansible.builtin.assert:
    that: gpueff_collector in ansible_play_hosts or gpueff_collector not in ansible_play_hosts_all
    fail_msg: The collector's host failed, so its settings are not passed on.
    quiet: true

- name: Read the collector's gpueff.toml
  ansible.builtin.slurp:
    src: "{{ gpueff_config }}"
  delegate_to: "{{ gpueff_collector }}"
  run_once: true
  register: gpueff_collectors_file
  failed_when: gpueff_collectors_file.content is undefined and not ansible_check_mode

- name: Write the settings and run setup
  ansible.builtin.import_tasks: setup.yml
  vars:
    # A check has left the collector's file as it was.
    gpueff_text: >-
      {{ hostvars[gpueff_collector].gpueff_settings | default(gpueff_settings)
         if ansible_check_mode and hostvars[gpueff_collector].gpueff_written.changed | default(false)
         else gpueff_collectors_file.content | default('') | b64decode }}
