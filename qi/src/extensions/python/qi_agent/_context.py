"""The two kinds of `ctx`, and the read-only views in them. Each attribute asks qi only when it is read."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Mapping
from typing import TYPE_CHECKING, Any

from . import _bridge
from ._bridge import DONE, AbortSignal, call, call_and_wait, camel_case, option, signal_of, with_camel_case
from ._interface import UI, ExtensionUi
from ._tools import Record, ToolError, as_outcome

if TYPE_CHECKING:
    from pathlib import Path

Entry = dict[str, Any]


def _path(text: str) -> Path:
    """pathlib takes milliseconds to import, so only those who use a path pay."""
    from pathlib import Path

    return Path(text)


class Fields(Record):
    """Its fields can be read as attributes or by key."""

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self, key, value)

    def get(self, key: str, default: Any = None) -> Any:
        return vars(self).get(key, default)


class ToolCallOut(Fields):
    def __init__(self, id: str, name: str, args: dict[str, Any]) -> None:
        self.id, self.name, self.args = id, name, args


class ChatMessage(Fields):
    """A message in the `context` event."""

    def __init__(
        self, role: str, content: str = "", tool_calls: list[Any] | None = None, tool_call_id: str | None = None
    ) -> None:
        self.role, self.content = role, content
        self.tool_calls = [ToolCallOut(**c) if isinstance(c, dict) else c for c in tool_calls or []]
        self.tool_call_id = tool_call_id


class ModelView(str):
    """Equal to `"provider/id"`, with the model's facts as attributes."""

    provider: str
    id: str
    name: str
    api: str
    base_url: str
    reasoning: bool
    context_window: int
    max_tokens: int
    model: str
    label: str

    @classmethod
    def of(cls, facts: dict[str, Any]) -> ModelView:
        view = cls(f"{facts['provider']}/{facts['id']}")
        vars(view).update(
            facts, model=facts["id"], label=str(view), **{camel_case(k): v for k, v in facts.items() if "_" in k}
        )
        return view


def model_name(model: str | Mapping[str, Any]) -> str:
    return f"{model['provider']}/{model['id']}" if isinstance(model, Mapping) else str(model)


@with_camel_case
class ModelRegistryView:
    def get_all(self) -> list[ModelView]:
        return [ModelView.of(facts) for facts in call("models")]

    def get_available(self) -> list[ModelView]:
        return [ModelView.of(facts) for facts in call("models") if facts["available"]]

    def find(self, provider: str, model_id: str) -> ModelView | None:
        return next((model for model in self.get_all() if model == f"{provider}/{model_id}"), None)

    def has_configured_auth(self, model: str | Mapping[str, Any]) -> bool:
        return bool(call("has_key", name=model_name(model).partition("/")[0]))

    def get_provider_display_name(self, provider: str) -> str:
        return provider

    def register_provider(self, name: str, config: Mapping[str, Any] | None = None) -> None:
        call("register", kind="provider", name=name, config=config or {})

    def unregister_provider(self, name: str) -> None:
        call("register", kind="provider", name=name)


def _read(what: str = "", entry: str | None = None) -> Any:
    return call("session", name=what, id=entry)


@with_camel_case
class SessionView:
    available = True

    @property
    def session_id(self) -> str:
        return str(self.get_header()["id"])

    @property
    def path(self) -> str | None:
        return self.get_session_file()

    @property
    def title(self) -> str:
        return self.get_session_name() or ""

    def entries(self) -> list[Entry]:
        """Those of the active branch."""
        return self.get_branch()

    def custom_entries(self, custom_type: str | None = None) -> list[Entry]:
        own = [entry for entry in _read("custom") if entry.get("source") != "qi"]
        return [entry for entry in own if custom_type in (None, entry.get("custom_type"))]

    def get_entries(self) -> list[Entry]:
        """Those of every branch."""
        return list(_read("all"))

    def get_entry(self, entry_id: str) -> Entry | None:
        entry: Entry | None = _read("entry", entry_id)
        return entry

    def get_leaf_id(self) -> str | None:
        leaf: str | None = _read()["leaf"]
        return leaf

    def get_leaf_entry(self) -> Entry | None:
        return self.get_entry(self.get_leaf_id() or "")

    def get_branch(self, leaf: str | None = None) -> list[Entry]:
        return list(_read("branch", leaf))

    def build_context_entries(self) -> list[Entry]:
        return list(_read("context"))

    def get_header(self) -> Entry:
        return dict(_read()["header"])

    def get_tree(self) -> list[Entry]:
        nodes: dict[str | None, Entry] = {None: {"children": []}}
        for entry in self.get_entries():
            nodes[entry["id"]] = {"entry": entry, "children": []}
            nodes[entry["parentId"]]["children"].append(nodes[entry["id"]])
        return list(nodes[None]["children"])

    def get_label(self, entry_id: str) -> str | None:
        label: str | None = _read("label", entry_id)
        return label

    def get_cwd(self) -> str | None:
        return self.get_header().get("cwd")

    def get_session_file(self) -> str | None:
        path: str | None = _read()["path"]
        return path

    def get_session_dir(self) -> str | None:
        path = self.get_session_file()
        return os.path.dirname(path) if path else None

    def get_session_name(self) -> str | None:
        name: str | None = _read()["name"]
        return name


class Notes:
    """`ctx.notes`: what is appended is shown to the user."""

    def append(self, text: str) -> None:
        UI.notify(text)


@with_camel_case
class Common:
    ui: ExtensionUi = UI

    @property
    def project_trusted(self) -> bool:
        return bool(call("state")["trusted"])


@with_camel_case
class ExtensionContext(Common):
    """For handlers and commands."""

    session_manager, model_registry, notes = SessionView(), ModelRegistryView(), Notes()

    def __init__(self, signal: int = 0) -> None:
        self._signal = signal

    @property
    def signal(self) -> AbortSignal:
        return signal_of(self._signal)

    @property
    def cwd(self) -> Path:
        return _path(call("state")["cwd"])

    @property
    def mode(self) -> str:
        return str(call("state")["mode"])

    @property
    def has_ui(self) -> bool:
        return bool(call("state")["has_ui"])

    hasUI = has_ui

    @property
    def model(self) -> ModelView | None:
        facts = call("state")["model"]
        return ModelView.of(facts) if facts else None

    @property
    def thinking_level(self) -> str:
        return str(call("state")["thinking"])

    @property
    def scoped_models(self) -> tuple[ModelView, ...]:
        return tuple(ModelView.of(facts) for facts in call("scoped_models"))

    def is_project_trusted(self) -> bool:
        return self.project_trusted

    def abort(self) -> None:
        call("abort")

    def is_idle(self) -> bool:
        return bool(call("state")["idle"])

    def has_pending_messages(self) -> bool:
        return bool(call("state")["pending"])

    def shutdown(self) -> None:
        call("shutdown")

    def compact(self, options: Mapping[str, Any] | None = None) -> Awaitable[None]:
        """Returns at once; the compaction starts when no run is under way."""
        call("compact", name=option(options, "custom_instructions", option(options, "instructions")))
        return DONE

    def get_context_usage(self) -> dict[str, Any] | None:
        tokens, window = call("context_usage")
        usage = {"tokens": tokens, "contextWindow": window, "context_window": window}
        return usage | {"percent": round(100 * tokens / window, 1)} if window else None

    def get_system_prompt(self) -> str:
        return str(call("system_prompt"))

    def get_system_prompt_options(self) -> dict[str, Any]:
        return dict(call("prompt_options"), tools=call("active_tools"))

    async def wait_for_idle(self) -> None:
        await call_and_wait("wait_for_idle")

    async def new_session(self, options: Mapping[str, Any] | None = None) -> dict[str, bool]:
        return {"cancelled": not await call_and_wait("new_session")}

    async def fork(self, entry_id: str, options: Mapping[str, Any] | None = None) -> dict[str, bool]:
        return {"cancelled": not await call_and_wait("fork", id=entry_id)}

    async def navigate_tree(self, target_id: str, options: Mapping[str, Any] | None = None) -> dict[str, bool]:
        return {
            "cancelled": not await call_and_wait("jump", id=target_id, summarize=bool(option(options, "summarize")))
        }

    async def switch_session(
        self, session_path: str | Path, options: Mapping[str, Any] | None = None
    ) -> dict[str, bool]:
        return {"cancelled": not await call_and_wait("switch", name=session_path)}

    async def reload(self) -> None:
        await call_and_wait("reload")


@with_camel_case
class ToolContext(Common):
    """For a tool's `execute`. Here `abort` is the signal, where a handler's `ctx.abort` is a method."""

    def __init__(self, request: dict[str, Any]) -> None:
        self._request: int = request["id"]
        self.abort = signal_of(request["signal"])
        self.agent_name: str = request["agent"]
        self.tool_call_id: str = request["call_id"]
        self.session_env: dict[str, str] = request["session_env"]

    @property
    def workdir(self) -> Path:
        return _path(call("state")["cwd"])

    @property
    def shell_path(self) -> str | None:
        path: str | None = call("state")["shell_path"]
        return path

    def on_update(self, partial: Any) -> Awaitable[None]:
        _bridge.native.update(self._request, as_outcome(partial).result.encode("utf-8", "replace"))
        return DONE

    async def ask(self, question: str) -> str | None:
        return await self.ui.input(question)

    def guard(self, p: str | Path) -> Path:
        """The real path, or a ToolError if the file tools could not write there."""
        try:
            return _path(call("guard", name=p))
        except RuntimeError as error:
            raise ToolError(str(error)) from None
