# Setup may add keys to gpueff.toml, so the file need not equal gpueff_text. A stamp holds the
# checksums of both. The file is written again only when one of them has changed.
- name: Read the stamp and the file's checksum
  ansible.builtin.command:
    argv:
      - sh
      - -c
      - cat "$0.ansible"; sha1sum < "$0"
      - "{{ gpueff_root }}{{ gpueff_config }}"
  register: gpueff_sums
  check_mode: false
  changed_when: false
  failed_when: false

- name: Write the settings
  when:
    - gpueff_text | length > 0
    - gpueff_sums.stdout_lines != [gpueff_text | hash('sha1')] + gpueff_sums.stdout_lines[-1:] * 2
  block:
    - name: Make the directory
      ansible.builtin.file:
        path: "{{ gpueff_root }}{{ gpueff_config | dirname }}"
        state: directory
        mode: "0755"

    - name: Write gpueff.toml
      ansible.builtin.copy:
        content: "{{ gpueff_text }}"
        dest: "{{ gpueff_root }}{{ gpueff_config }}"
        mode: "0644"
        backup: true
      register: gpueff_written

- name: Run gpueff setup
  ansible.builtin.command:
    argv: >-
      {{ gpueff_chroot + [gpueff_command, 'setup', '--config', gpueff_config]
         + gpueff_setup_options[gpueff_host] + (['--check'] if ansible_check_mode else []) }}
  register: gpueff_setup
  check_mode: false
  changed_when: not gpueff_setup.stdout.startswith('gpueff is unchanged')
  failed_when: gpueff_setup.rc not in [0, 3] and not gpueff_is_yet_to_install
  vars:
    # A check has not installed the package. 2 is also an older gpueff's answer to --check.
    gpueff_is_yet_to_install: >-
      {{ ansible_check_mode and gpueff_package | length > 0 and gpueff_setup.rc in [2, 127] }}

- name: Write the stamp
  ansible.builtin.command:
    argv:
      - sh
      - -c
      - '{ echo "$1"; sha1sum < "$0"; } > "$0.ansible"'
      - "{{ gpueff_root }}{{ gpueff_config }}"
      - "{{ gpueff_text | hash('sha1') }}"
  changed_when: true
  when: gpueff_text | length > 0 and (gpueff_written is not skipped or gpueff_setup is changed)

- name: Note what setup printed
  ansible.builtin.set_fact:
    gpueff_output: "{{ gpueff_setup.stdout }}"

- name: Show setup's warnings
  ansible.builtin.debug:
    msg: "{{ gpueff_warnings }}"
  vars:
    gpueff_warnings: >-
      {{ gpueff_setup.stderr_lines
         + gpueff_output | regex_findall('(?m)^Warning: (?:.+\n?)+') | map('replace', '\n', ' ') | list }}
  when: gpueff_warnings | length > 0
