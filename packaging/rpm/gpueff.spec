# rpm/build lays out the files and defines the gpueff_* macros.

# Byte code is made at installation, and the bundled libraries are nobody else's.
%global __os_install_post %{nil}
# What EL8's rpm can read, whichever rpm builds this.
%global _binary_payload w9.gzdio
%global _binary_filedigest_algorithm 8
%global timers gpueff-collect.timer gpueff-notify.timer

Name: gpueff
Version: %{gpueff_version}
Release: %{gpueff_release}
Summary: GPU efficiency reports for Slurm jobs
License: MIT AND BSD-2-Clause AND BSD-3-Clause AND Apache-2.0 AND LGPL-2.1-or-later AND PSF-2.0
Group: Applications/System
Packager: %{gpueff_maintainer}
BuildArch: noarch
AutoReqProv: no
Requires: %{gpueff_python} coreutils findutils sed shadow-utils
Requires(preun): findutils
Requires(postun): coreutils

%description
%{gpueff_description}

%prep

%build

%install
cp -a %{gpueff_root}/. %{buildroot}

%post
if [ "$1" = 1 ]; then
    systemctl --quiet enable gpueff-collect.timer 2> /dev/null || :
    echo 'gpueff: next, run `gpueff setup`; on a node, `gpueff setup --no-database`.'
fi

# Only now are an older package's files gone.
%posttrans
/usr/lib/gpueff/bin/after-install
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    for timer in %{timers}; do
        ! systemctl --quiet is-enabled "$timer" || systemctl restart "$timer" || :
    done
fi

%preun
if [ "$1" = 0 ]; then
    [ ! -d /run/systemd/system ] || systemctl stop %{timers} || :
    systemctl --quiet disable %{timers} 2> /dev/null || :
fi
/usr/lib/gpueff/bin/before-remove || :

# /etc/gpueff stays: Slurm would drain this node if a hook that it names were gone.
%postun
if [ "$1" = 0 ]; then
    rm -rf /usr/lib/gpueff
    [ ! -d /run/systemd/system ] || systemctl daemon-reload || :
fi

%files
/usr/bin/gpueff
/usr/lib/gpueff
/usr/lib/systemd/system/gpueff-*
/usr/share/bash-completion/completions/gpueff
/usr/share/gpueff
/usr/share/zsh/site-functions/_gpueff
%doc /usr/share/doc/gpueff
%doc /usr/share/man/man1/gpueff.1.gz
%doc /usr/share/man/man5/gpueff.toml.5.gz

%changelog
* %{gpueff_date} %{gpueff_maintainer} - %{version}-%{release}
- Package of gpueff %{version}.
