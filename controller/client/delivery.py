"""Setting a node up, and bringing its workers' work home."""

from controller import config, provision, settings
from controller.client.base import Client
from controller.provision import Provisioned
from node_agent.protocol.provision import GetSetting, SetSetting, Setting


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
        done = provision.provision(
            self._connection,
            local_project=local_project,
            remote_root=remote_root,
            skip_clone=skip_clone,
            python=python,
            replace_policy=replace_policy,
        )
        self._entry = config.entry(self.name)
        return done

    def get_config(self, key: str = "") -> Setting:
        """The value in effect of one of this node's settings, or with no `key` of all of them."""
        if settings.is_kept_on_node(key):
            return self._call(GetSetting(key))
        setting = settings.read(key, self.name)
        if not key:
            setting.value |= self._call(GetSetting()).value
        return setting

    def set_config(self, key: str, value: str) -> Setting:
        """Change a setting in whichever machine's file holds it. `value` is as typed."""
        if settings.is_kept_on_node(key):
            return self._call(SetSetting(key, value))
        setting = settings.write(key, value, self.name)
        self._entry = config.entry(self.name)
        return setting
