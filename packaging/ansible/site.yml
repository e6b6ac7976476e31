- name: Set up gpueff
  hosts: all
  become: true
  gather_facts: false
  roles:
    - gpueff
