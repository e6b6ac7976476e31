- name: Write the settings and run setup
  ansible.builtin.import_tasks: setup.yml
  vars:
    gpueff_text: "{{ gpueff_settings }}"

- name: Check that setup made this host the collector of the whole cluster
  ansible.builtin.assert:
    that: gpueff_output is not search('The collector runs on|This cluster has several hosts')
    fail_msg: "{{ gpueff_setup.stdout_lines }}"
    quiet: true

- name: Make the account an Operator in Slurm
  ansible.builtin.command: "{{ item }}"
  loop: "{{ gpueff_output | regex_findall('(?m)^ +(sacctmgr .*)') }}"
  changed_when: true
  when: gpueff_make_operator | bool

- name: Start the package's timer
  ansible.builtin.systemd:
    name: gpueff-collect.timer
    enabled: true
    state: started
  when: "'systemctl enable' in gpueff_output"

- name: Run the collector from cron
  ansible.builtin.copy:
    content: "* * * * * root {{ gpueff_command | quote }} collect --quiet\n"
    dest: /etc/cron.d/gpueff
    mode: "0644"
  when: "'/etc/cron.d/gpueff' in gpueff_output"
