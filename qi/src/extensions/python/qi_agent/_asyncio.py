"""Imports asyncio with its TLS left until it is used, since loading that is a seventh of the host's start."""

import sys
from importlib import import_module
from importlib.machinery import BuiltinImporter, PathFinder
from types import ModuleType
from typing import Any


class _Later(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self.withdraw()
        return getattr(import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def load() -> None:
    # In a Python without TLS, asyncio must see the import fail.
    if BuiltinImporter.find_spec("_ssl") or PathFinder.find_spec("_ssl"):
        tls, protocol = _Later("ssl"), _Later("asyncio.sslproto")
        sys.modules.update({"ssl": tls, "asyncio.sslproto": protocol})
        vars(import_module("asyncio")).setdefault("sslproto", protocol)
        tls.withdraw()
        protocol.withdraw()
