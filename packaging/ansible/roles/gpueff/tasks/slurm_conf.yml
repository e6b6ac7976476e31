- name: List Slurm's nodes
  ansible.builtin.command: sinfo --all --noheader --Node --format "%N %n"
  delegate_to: "{{ gpueff_collector }}"
  run_once: true
  register: gpueff_nodes
  check_mode: false
  changed_when: false

# Slurm drains a node that lacks a hook. One that failed or was left out has no gpueff_output.
- name: Check that every node has the hooks
  ansible.builtin.assert:
    that: gpueff_missing | length == 0
    fail_msg: >-
      slurm.conf was not changed, because these nodes were not set up in this run:
      {{ gpueff_missing | join(', ') }}.
      Run the role on them too or, if they have the hooks, list them in gpueff_ready_nodes.
    quiet: true
  run_once: true
  vars:
    gpueff_done: >-
      {{ groups.all | map('extract', hostvars) | selectattr('gpueff_output', 'defined')
         | rejectattr('gpueff_setup.cmd', 'contains', '--image')
         | map(attribute='inventory_hostname') | list }}
    gpueff_ready: "{{ gpueff_ready_nodes + gpueff_done + gpueff_done | map('split', '.') | map('first') | list }}"
    gpueff_missing: >-
      {{ gpueff_nodes.stdout_lines | unique | map('split') | rejectattr('0', 'in', gpueff_ready)
         | rejectattr('1', 'in', gpueff_ready) | map('first') | list }}

- name: Read slurm.conf
  ansible.builtin.slurp:
    src: "{{ gpueff_slurm_conf }}"
  register: gpueff_conf
  # The other hosts of a configless cluster have none.
  failed_when: gpueff_conf.content is undefined and gpueff_host == 'collector'

- name: Edit slurm.conf
  when: gpueff_conf.content is defined
  vars:
    gpueff_old: "{{ gpueff_conf.content | b64decode }}"
    gpueff_key: "\\b(?:{{ gpueff_slurm_keys }})[ \\t]*="
    gpueff_own_line: "(?mi)^[ \\t]*{{ gpueff_key }}[^=\\\\\\n#]*(?:#.*)?(?:\\n|\\Z)"
    gpueff_kept: "{{ gpueff_old | regex_replace(gpueff_own_line, '') }}"
    gpueff_includes: "{{ gpueff_old | regex_findall('(?mi)^[ \\t]*include[ \\t]+([^\\s#]+)') }}"
  block:
    - name: Look for the same keys in included files
      ansible.builtin.command:
        argv: "{{ ['grep', '-qiP', '^[^#]*' ~ gpueff_key ~ '|^\\s*include\\s', '--'] + gpueff_includes }}"
        chdir: "{{ gpueff_slurm_conf | dirname }}"
      register: gpueff_included
      check_mode: false
      changed_when: false
      failed_when: false
      when: gpueff_includes | length > 0

    # A line that stayed would make the site's own hook run twice, or gpueff's not at all.
    - name: Check that the old lines can be replaced
      ansible.builtin.assert:
        that:
          - gpueff_included.rc | default(1) == 1
          - gpueff_kept is not search('(?mi)^[^#\n]*' ~ gpueff_key)
        fail_msg: >-
          slurm.conf was not changed: its hooks may lie in an included file, or share a line with
          other keys. Put in these lines yourself: {{ gpueff_slurm_lines | join(', ') }}
        quiet: true

    - name: Write slurm.conf
      ansible.builtin.copy:
        content: "{{ gpueff_kept | trim }}\n{{ gpueff_slurm_lines | join('\n') }}\n"
        dest: "{{ gpueff_slurm_conf }}"
        follow: true
        backup: true
      register: gpueff_edited

- name: Have Slurm read it
  ansible.builtin.command: scontrol reconfigure
  delegate_to: "{{ gpueff_collector }}"
  run_once: true
  changed_when: true
  when: >-
    ansible_play_hosts | map('extract', hostvars) | selectattr('gpueff_edited', 'defined')
    | selectattr('gpueff_edited.changed') | list | length > 0
