# packaging/build fills in the fields, and adds the list of files.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none

Name: seat-authority
Version: @VERSION@
Release: @REVISION@
Summary: Supervisor for many coding agents on one host
License: MIT OR Apache-2.0
Packager: @MAINTAINER@
Requires: systemd >= 249
Recommends: git-core

%description
seat runs each program under a UID of its own, in a cgroup with limits, able
to write only to the folder that it was started in. Its owner attaches and
detaches as with tmux, drives it from scripts, and gets its exact exit status.

%pre
if [ "$1" = 1 ] && [ -e /usr/local/lib/seat/active ]; then
    echo "seat is installed under /usr/local, which would hide this package; first run: seatctl uninstall" >&2
    exit 1
fi

%post
if [ "$1" = 1 ]; then
    systemctl --quiet --no-reload enable seat-authority.service || :
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    # Seats outlive an authority, and the next one takes them up.
    systemctl stop 'seat-authority-on-demand-*.service' || :
    if [ "$1" = 1 ]; then
        systemctl start seat-authority.service || :
    else
        systemctl try-restart seat-authority.service || :
    fi
fi

%preun
if [ "$1" = 0 ]; then
    if [ -d /run/systemd/system ]; then
        # The seats go first, so that their ends are recorded.
        systemctl stop agent.slice || :
        systemctl stop seat-authority.socket seat-authority.service || :
    fi
    systemctl --quiet --no-reload disable seat-authority.service || :
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi

%files
%dir /usr/share/doc/seat-authority
%dir /usr/share/licenses/seat-authority
