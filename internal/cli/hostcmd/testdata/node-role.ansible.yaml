# examples/node-role for a Debian host, as a playbook. BenchmarkNodeRole checks that both leave the same tree.
#
# Every path starts with the scratch folder `root`, and no task acts on the running machine. Left out, as they are for
# nodetend under --root: loading modules, setting sysctls, and checking, starting or reloading services. The download is
# left out of both too. No facts are gathered, which spares Ansible what nodetend does for `when`.
- hosts: localhost
  gather_facts: false
  tasks:
    - name: Kernel modules
      ansible.builtin.copy:
        dest: "{{ root }}/etc/modules-load.d/kubernetes.conf"
        mode: "0644"
        content: |
          overlay
          br_netfilter
    - name: Sysctls
      ansible.builtin.copy:
        dest: "{{ root }}/etc/sysctl.d/99-zz-kubernetes.conf"
        mode: "0644"
        content: |
          net.ipv4.ip_forward = 1
          net.bridge.bridge-nf-call-iptables = 1
          fs.inotify.max_user_instances = 8192
          fs.inotify.max_user_watches = 524288
          vm.max_map_count = 262144
    - name: Remove the old tuning
      ansible.builtin.file:
        path: "{{ root }}/etc/sysctl.d/99-old-tuning.conf"
        state: absent

    - name: chrony
      ansible.builtin.copy:
        dest: "{{ root }}/etc/chrony/chrony.conf"
        mode: "0644"
        content: |
          pool 2.pool.ntp.org iburst
          driftfile /var/lib/chrony/chrony.drift
          makestep 1 3
          rtcsync

    - name: Harden sshd
      ansible.builtin.copy:
        dest: "{{ root }}/etc/ssh/sshd_config.d/10-hardening.conf"
        mode: "0600"
        content: |
          PermitRootLogin prohibit-password
          PasswordAuthentication no
          KbdInteractiveAuthentication no
          MaxAuthTries 4
          ClientAliveInterval 300
    - name: Find other settings of sshd
      ansible.builtin.find:
        paths: "{{ root }}/etc/ssh/sshd_config.d"
        excludes: 10-hardening.conf
      register: strays
    - name: Remove them
      ansible.builtin.file:
        path: "{{ item.path }}"
        state: absent
      loop: "{{ strays.files }}"
    - name: No X11 forwarding
      ansible.builtin.lineinfile:
        path: "{{ root }}/etc/ssh/sshd_config"
        regexp: '^X11Forwarding\s'
        line: X11Forwarding no

    - name: Folders
      ansible.builtin.file:
        path: "{{ root }}{{ item }}"
        state: directory
        mode: "0755"
      loop: [/etc/containerd/certs.d/docker.io, /etc/node_exporter]
    - name: Registry mirror
      ansible.builtin.copy:
        dest: "{{ root }}/etc/containerd/certs.d/docker.io/hosts.toml"
        mode: "0600"
        content: |
          server = "https://registry-1.docker.io"

          [host."https://mirror.example.com"]
          capabilities = ["pull", "resolve"]

          [host."https://mirror.example.com".header]
          authorization = "Basic REPLACE_ME"

    - name: The exporter's options
      ansible.builtin.copy:
        dest: "{{ root }}/etc/node_exporter/options"
        mode: "0644"
        content: |
          OPTIONS=--web.listen-address=:9100 --no-collector.wifi
    - name: Its unit
      ansible.builtin.copy:
        dest: "{{ root }}/etc/systemd/system/node_exporter.service"
        mode: "0644"
        content: |
          [Unit]
          Description=Prometheus node exporter
          After=network.target

          [Service]
          EnvironmentFile=/etc/node_exporter/options
          ExecStart=/usr/local/bin/node_exporter $OPTIONS
          DynamicUser=yes
          Restart=on-failure

          [Install]
          WantedBy=multi-user.target
    # The systemd module would talk to the running machine.
    - name: Enable it
      ansible.builtin.file:
        path: "{{ root }}/etc/systemd/system/multi-user.target.wants/node_exporter.service"
        src: /etc/systemd/system/node_exporter.service
        state: link
        force: true
        follow: false
