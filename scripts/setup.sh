# Sourced by the other scripts: the system packages and the virtual environment that they need.

root=$(cd "$(dirname "$0")/.." && pwd)

# need PROGRAM[:DEBIAN_PACKAGE[:OTHER_PACKAGE]]... installs what is missing, or says how to.
need() {
    debian='' other=''
    for wanted; do
        program=${wanted%%:*}
        packages=${wanted#*:}
        if ! PATH=$PATH:/usr/sbin command -v "$program" >/dev/null; then
            debian="$debian ${packages%%:*}" other="$other ${packages##*:}"
        fi
    done
    [ -z "$debian" ] || install_packages "$debian" "$other"
}

install_packages() {
    if command -v apt-get >/dev/null; then
        install="apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends$1"
    elif command -v dnf >/dev/null; then
        install="dnf install -qy$2"
    elif command -v brew >/dev/null; then
        sh -c "brew install$2" >&2
        return
    else
        echo "Install these with your package manager, then run this again:$2" >&2
        exit 3
    fi
    if [ "$(id -u)" = 0 ]; then
        sh -c "$install" >&2
    elif sudo -n true 2>/dev/null; then
        sudo -n sh -c "$install" >&2
    else
        echo "Run this, then try again: sudo sh -c '$install'" >&2
        exit 3
    fi
}

may_install() {
    [ "$(id -u)" = 0 ] || sudo -n true 2>/dev/null
}

find_python() {
    for python in python3 python3.14 python3.13 python3.12 python3.11 python3.10; do
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null && return
    done
    echo "orca-fleet needs Python 3.10 or later." >&2
    exit 3
}

# use_venv [EXTRA] puts .venv first on the PATH, making or updating it if need be.
# ORCA_VENV names an environment of your own, which is used as it is.
use_venv() {
    venv=${ORCA_VENV:-$root/.venv}
    PATH=$venv/bin:$PATH
    stamp=$venv/installed-${1:-plain}
    if [ -n "${ORCA_VENV:-}" ] || cmp -s "$root/pyproject.toml" "$stamp"; then
        return
    fi
    echo "Setting up $venv" >&2
    if [ ! -x "$venv/bin/pip" ]; then
        find_python
        # Debian ships Python without the part of venv that installs pip.
        "$python" -c 'import ensurepip' 2>/dev/null || install_packages " python3-venv" " python3-pip"
        "$python" -m venv "$venv"
    fi
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable "$root${1:+[$1]}" >&2
    cp "$root/pyproject.toml" "$stamp"
}

need_test_programs() {
    need git tmux ssh:openssh-client:openssh-clients sshd:openssh-server zsh fish tcsh ps:procps:procps-ng
    need git-lfs git-crypt curl openssl
    [ "$(uname)" != Linux ] || need bwrap:bubblewrap flock:util-linux
    # Tests start a Slurm cluster of their own. Without these they skip, which CI does not allow.
    if [ -n "${CI:-}" ] || { command -v apt-get >/dev/null && may_install; }; then
        need slurmctld:slurm-wlm:slurm-slurmctld slurmd:slurm-wlm:slurm-slurmd munged:munge
    fi
    # Without npm the tests of the real agents skip, which CI does not allow.
    [ -z "${CI:-}" ] || need node:nodejs npm
}
