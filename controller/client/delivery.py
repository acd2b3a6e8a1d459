"""Setting a node up, and collecting and cleaning up its workers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from controller import config
from controller.client.base import Client
from node_agent.protocol.delivery import VERIFY_SECONDS, Cleanup
from node_agent.protocol.provision import SetSetting, Setting

if TYPE_CHECKING:
    from controller.nodes.provision import Provisioned
    from controller.workers.collect import Collected


class DeliveryClient(Client):
    def provision(
        self,
        *,
        local_project: str | None = None,
        remote_root: str | None = None,
        skip_clone: bool = False,
        python: str | None = None,
        replace_policy: bool = False,
    ) -> Provisioned:
        """Make the node ready for jobs, and for workers on the repository at `local_project`.

        That defaults to the current directory's, if there is one. Repeating this changes nothing.
        """
        from controller.nodes.provision import provision

        done = provision(
            self._connection,
            local_project=local_project,
            remote_root=remote_root,
            skip_clone=skip_clone,
            python=python,
            replace_policy=replace_policy,
            then_probe=True,
        )
        self._entry = config.entry(self.name)
        return done

    def collect(
        self,
        session: str,
        *,
        verify: bool = False,
        timeout_seconds: float = VERIFY_SECONDS,
        local_project: str | None = None,
    ) -> Collected:
        """Fetch a worker's branch into the repository that it was spawned from.

        With `verify`, also run the verify commands of its spawn on exactly the fetched commit,
        each for up to `timeout_seconds`.
        """
        from controller.workers import collect
        from controller.workers.handle import WorkerHandle

        worker = WorkerHandle(self._connection, session, local_project)
        done = collect.collect(worker)
        if verify and done.tip:
            verified = collect.verify(worker, done, done.tip, timeout_seconds)
            done.verified, done.verification = verified.passed, verified.results
            done.warnings += verified.warnings
        return done

    def cleanup(
        self,
        session: str,
        *,
        dry_run: bool = False,
        force_with_reason: str | None = None,
        discard_ignored: bool = False,
        local_project: str | None = None,
    ) -> Cleanup:
        """Stop a finished worker, fetch whatever exists only in its worktree, and remove it.

        Nothing is deleted unless all of that has worked, and a repeat finishes an interrupted call.
        Ignored files stay on the node for 14 days, unless `discard_ignored` deletes them now.
        """
        from controller.workers.cleanup import cleanup
        from controller.workers.handle import WorkerHandle

        worker = WorkerHandle(self._connection, session, local_project)
        return cleanup(worker, dry_run, force_with_reason, discard_ignored=discard_ignored)

    def get_config(self, key: str = "") -> Setting:
        """Return the value in effect of one of this node's settings, or with no `key` of all."""
        from controller.workers import effective_settings

        return effective_settings.of_node(self._connection, key)

    def set_config(self, key: str, value: str) -> Setting:
        """Change a setting in whichever machine's file holds it. `value` is as typed."""
        from controller.nodes import settings

        if settings.is_kept_on_node(key):
            return self._call(SetSetting(key, value))
        setting = settings.write(key, value, self.name)
        self._entry = config.entry(self.name)
        return setting
