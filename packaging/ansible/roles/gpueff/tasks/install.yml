- name: Look for the account
  ansible.builtin.command:
    argv: "{{ gpueff_chroot + ['getent', 'passwd', 'gpueff'] }}"
  register: gpueff_account
  check_mode: false
  changed_when: false
  failed_when: gpueff_account.rc not in [0, 2]

# The user and package modules cannot work in a chroot.
- name: Create the account
  ansible.builtin.shell: >-
    set -e;
    {{ gpueff_in_root }} getent group gpueff ||
    {{ gpueff_in_root }} groupadd --system --gid {{ gpueff_uid | int }} gpueff;
    {{ gpueff_in_root }} useradd --system --uid {{ gpueff_uid | int }} --gid gpueff
    --no-create-home --home-dir /nonexistent --shell /usr/sbin/nologin gpueff
  vars:
    gpueff_in_root: "{{ gpueff_chroot | map('quote') | join(' ') }}"
  changed_when: true
  when: gpueff_account.rc == 2

- name: Install the package
  when: gpueff_package | length > 0
  vars:
    gpueff_package_copy: /var/cache/gpueff/{{ gpueff_package | basename }}
    gpueff_installer: "{{ 'apt-get' if gpueff_package.endswith('.deb') else 'dnf' }}"
  block:
    - name: Copy the package
      ansible.builtin.copy:
        src: "{{ gpueff_package }}"
        dest: "{{ gpueff_root }}{{ gpueff_package_copy | dirname }}/"
        mode: "0644"
        directory_mode: "0755"

    - name: Run the package manager
      ansible.builtin.command:
        argv: "{{ gpueff_chroot + [gpueff_installer, 'install', '-y', gpueff_package_copy] }}"
      environment:
        DEBIAN_FRONTEND: noninteractive
        LC_ALL: C
      register: gpueff_installed
      changed_when: gpueff_installed.stdout is not search('(?m)^(0 upgraded, 0 newly installed, 0 to|Nothing to do)')
