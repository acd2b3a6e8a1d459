"""Choosing the runner, and its defaults."""

from tests.support import release_0_1


def test_the_runner_is_kept_on_the_node_where_release_0_1_still_reads_the_file(pm, node):
    def config(*words, **options):
        return pm.ctl("config", words[0], "-n", "gpu1", *words[1:], **options)

    assert config("get", "runner").stdout == "tmux\n"
    assert "runner cannot be 'pbs'" in config("set", "runner", "pbs", code=64).stderr
    config("set", "runner", "slurm")
    config("set", "slurm.account", "0123")
    config("set", "slurm.sbatch", "--", "--exclude=c1,c2 --comment='two words'")
    assert "slurm" not in pm.config_file.read_text()
    assert pm.ctl("--json", "config", "get", "-n", "gpu1", "slurm").json["value"] == {
        "partition": None,
        "account": "0123",
        "qos": None,
        "sbatch": ["--exclude=c1,c2", "--comment=two words"],
        "grace_seconds": 10,
    }

    release_0_1.add_to(pm)
    setting = ("concurrency.max_per_provider", "9")
    old = pm.run(release_0_1.PROGRAM, "config", "set", "-n", "gpu1", *setting)
    assert "warning" not in old.stderr
    assert config("get", "runner").stdout == "slurm\n"


def test_a_misspelt_runner_starts_nothing_on_the_login_node(pm, node):
    node.write(node.config_dir / "orchestration-personal.json", '{"runner": "Slurm"}')
    refused = pm.ctl("launch", "train", "--", "touch ran", code=64)
    assert "runner" in refused.stderr and "'Slurm'" in refused.stderr
    assert not (node.home / "ran").exists()
