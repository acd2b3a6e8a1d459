# Runs on the node under `sh -s`, after lines that set `wanted` (the configured Python, if any),
# `preferred` (a Python to try first) and `receiver` (Python code that reads the installer).
# Nothing follows the call of main, so sh has read it all before Python takes over the input.
main() {
    # rc files may print, so the login PATH is picked out of `env`.
    login_path=$(login_environment 2>/dev/null | sed -n 's/^PATH=//p' | tail -n 1)
    ORCA_SEARCH_PATH=$login_path:$PATH:$HOME/.local/bin:/opt/homebrew/bin:/usr/local/bin
    for prefix in /home/linuxbrew/.linuxbrew "$HOME/.linuxbrew" "$HOME/miniforge3" \
        "$HOME/mambaforge" "$HOME/miniconda3" "$HOME/anaconda3" /opt/conda; do
        ORCA_SEARCH_PATH=$ORCA_SEARCH_PATH:$prefix/bin
    done
    export ORCA_SEARCH_PATH

    case $wanted in "~/"*) wanted=$HOME/${wanted#"~/"} ;; esac
    case $wanted in
    */*) try "$wanted" ;;
    ?*) search "$wanted" ;;
    *)
        try "$preferred"
        search python3 python3.14 python3.13 python3.12 python3.11 python3.10 python
        for python in "$HOME"/.pyenv/versions/*/bin/python3 "$HOME"/.conda/envs/*/bin/python3 \
            "$HOME"/.local/share/uv/python/*/bin/python3 \
            "$HOME"/.local/share/mise/installs/python/*/bin/python3 \
            "$HOME"/.asdf/installs/python/*/bin/python3; do
            try "$python"
        done
        ;;
    esac
    exit 3
}

# The output goes through a file, because a daemon that the profile starts would hold a pipe open.
# A profile that hangs is given up here, and `provision` then names its line.
login_environment() {
    output=$(mktemp) || return
    exec 3>"$output" 4<"$output"
    rm -f "$output"
    case ${SHELL:-} in
    *csh) echo env | "$SHELL" -l >&3 3>&- 4<&- & ;; # There -l must be the only flag.
    *) "${SHELL:-/bin/sh}" -l -c env </dev/null >&3 3>&- 4<&- & ;;
    esac
    shell=$! ticks=0
    while kill -0 "$shell"; do
        [ $((ticks += 1)) -le 1000 ] || kill -KILL "$shell"
        sleep 0.02
    done
    cat <&4
}

search() {
    for name; do
        rest=$ORCA_SEARCH_PATH:
        while [ -n "$rest" ]; do
            try "${rest%%:*}/$name"
            rest=${rest#*:}
        done
    done
}

try() {
    [ -f "$1" ] && "$1" -I -S -c '
import sys
sys.exit(sys.version_info < (3, 10) or sys.implementation.name != "cpython" or "t" in sys.abiflags)
' </dev/null >/dev/null 2>&1 && exec "$1" -I -c "$receiver"
}

main
