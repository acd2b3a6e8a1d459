import os

import pytest

from controller.ssh import PipedProcess


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_thread_may_still_ask_how_a_released_process_ended():
    for _ in range(20):
        process = PipedProcess(["/bin/sh", "-c", "read line; exit 7"])
        process.release()
        os.close(process.write_fd)
        os.close(process.read_fd)
        assert process.exit_code(30) == 7
