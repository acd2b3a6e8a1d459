"""Running orca-ctl under a cap on memory and CPU time. The node `local` inherits both."""

MEMORY_CAP = 96 << 20
_CPU_SECONDS_CAP = 20


def capped_ctl(pm, *arguments, **options):
    script = f'ulimit -d {MEMORY_CAP >> 10}; ulimit -t {_CPU_SECONDS_CAP}; exec orca-ctl "$@"'
    return pm.run("sh", "-ec", script, "sh", *arguments, **options)
