#!/bin/sh
# Makes bubblewrap work on one of GitHub's Ubuntu runners.
set -eu

sh "$(dirname "$0")/apt-install.sh" bubblewrap
# Ubuntu 24.04 keeps user namespaces from ordinary users. The machine is discarded after this job.
if [ -e /proc/sys/kernel/apparmor_restrict_unprivileged_userns ]; then
  sudo sysctl --quiet --write kernel.apparmor_restrict_unprivileged_userns=0
fi
bwrap --unshare-pid --ro-bind / / --proc /proc true
