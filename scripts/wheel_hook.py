"""A Hatch build hook that writes the build id into the wheel, so that no command computes it."""

import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BuildIdHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":  # Its sources go on changing after the install.
            return
        sources = runpy.run_path(f"{self.root}/controller/archive/sources.py")
        stamp = Path(self._scratch.name, sources["BUILD_ID_FILE"])
        stamp.write_text(sources["hash_sources"]())
        build_data["force_include"][str(stamp)] = f"controller/{stamp.name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
