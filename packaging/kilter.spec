# packaging/pack gives the version, the summary and the folder of files.
%global _build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm
# The rpm of CentOS 7 cannot unpack zstd.
%global _binary_payload w6.xzdio
# The files are packed as they are.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none

Name: kilter
Version: %{kilter_version}
Release: 1
Summary: %{kilter_summary}
License: MIT OR Apache-2.0
Requires: openssh-clients

%description
%{kilter_summary}.

%install
cp -a %{kilter_root}/usr %{buildroot}

%post
if command -v systemd-sysusers >/dev/null; then
    systemd-sysusers /usr/lib/sysusers.d/kilter.conf
fi
# Consoles attach only to a watcher of their own version.
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    systemctl try-restart kilter-watch || :
fi

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl disable --now kilter-watch || :
fi

%files
/usr/bin/kilter
/usr/lib/systemd/system/kilter-watch.service
/usr/lib/sysusers.d/kilter.conf
/usr/share/bash-completion/completions/kilter
/usr/share/fish/vendor_completions.d/kilter.fish
/usr/share/zsh/site-functions/_kilter
%doc /usr/share/doc/kilter
%doc /usr/share/man/man1/kilter*
