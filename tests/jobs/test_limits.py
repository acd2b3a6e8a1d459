"""Each stated limit of a job, with every process under a cap on memory and on CPU time."""

import pytest

from controller import OrcaError
from tests.support.capped import MEMORY_CAP, capped_client, capped_ctl


def test_the_longest_command_under_the_longest_name(jobs):
    size = (1 << 20) - len("x=; echo ${#x}")
    launch = f"node.launch('n' * 80, 'x=' + 'a' * {size} + '; echo ${{#x}}')"
    assert capped_client(jobs.machine, f"print(json.dumps({launch}.repeated))") is False
    assert jobs.output(jobs.await_state("n" * 80, "succeeded")) == [str(size)]
    with pytest.raises(OrcaError, match="TOO_LARGE"):
        jobs.launch("longer", "a" * ((1 << 20) + 1))


def test_run_captures_the_ends_of_more_output_than_memory_holds(local):
    flood = f"echo first; head -c {MEMORY_CAP + (32 << 20)} /dev/zero | tr '\\0' x; echo last"
    ran = capped_ctl(local, "--json", "run", "--", flood).json
    assert (len(ran["stdout"]), ran["truncated"]) == (100_000, True)
    assert ran["stdout"].startswith("first\nx") and ran["stdout"].endswith("xlast\n")
