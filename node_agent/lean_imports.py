"""Importing msgspec and click without the modules that they load and seldom use.

Those are a quarter of a short command's time. While a library is imported, each is replaced by a
stand-in that loads the real one on first use. Only that library keeps the stand-in.
Call these at the start of a process of our own, before it has threads.
"""

import _datetime  # type: ignore[import-not-found,unused-ignore]
import sys
from types import ModuleType


def import_msgspec() -> None:
    unused = ("msgspec.inspect", "msgspec.toml", "msgspec.yaml", "textwrap")
    _import_with(
        "msgspec",
        {
            **{name: _Deferred(name) for name in unused},
            **_value_types(),
            # It is optional, and no node has it.
            "typing_extensions": None,
        },
    )


def import_click() -> None:
    _import_with(
        "click",
        {
            **_value_types(),
            "inspect": _Deferred("inspect", cleandoc=_cleandoc),
            # We ship no translations, for which every message would search the disk.
            "gettext": _Deferred("gettext", gettext=str, ngettext=_ngettext),
        },
    )


def _value_types() -> dict[str, ModuleType | None]:
    """Both libraries want these for types that no message, record or option of ours has."""
    return {
        "decimal": _Deferred("decimal", Decimal=_Unused),
        "uuid": _Deferred("uuid", UUID=_Unused, SafeUUID=_Unused),
        # Before Python 3.12, `datetime` defines every class, and then takes these instead.
        "datetime": _datetime,
    }


class _Unused:
    """Stands in for a type that we never use. msgspec reads `SafeUUID.unknown`."""

    unknown = None


class _Deferred(ModuleType):
    """Stands in for a module, and imports it when asked for anything but `known`."""

    def __init__(self, name: str, **known: object) -> None:
        super().__init__(name)
        vars(self).update(known)

    def __getattr__(self, attribute: str) -> object:
        if attribute == "__path__":  # `from ... import` asks, to learn whether it is a package.
            raise AttributeError(attribute)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        __import__(self.__name__)
        return getattr(sys.modules[self.__name__], attribute)


def _import_with(library: str, stand_ins: dict[str, ModuleType | None]) -> None:
    """Import `library` while `stand_ins` replace modules. None makes a module look absent."""
    for name, stand_in in stand_ins.items():
        sys.modules.setdefault(name, stand_in)  # type: ignore[arg-type]
    try:
        __import__(library)
    finally:
        for name, stand_in in stand_ins.items():
            if name in sys.modules and sys.modules[name] is stand_in:
                del sys.modules[name]


def _ngettext(singular: str, plural: str, count: int) -> str:
    return singular if count == 1 else plural


def _cleandoc(text: str) -> str:
    """Do as `inspect.cleandoc`, which click calls on every option's one line of help."""
    if text.isprintable():
        return text.lstrip()
    import inspect

    return inspect.cleandoc(text)
