#!/usr/bin/env python3
"""Writes table.json, the facts of every model that the presets' hosts serve.

    npm install --prefix DIR @earendil-works/pi-ai
    qi/catalog/generate.py DIR/node_modules/@earendil-works/pi-ai

The facts are those of pi-ai's model table; NOTICE has its licence.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]

LEVELS = ["off", "minimal", "low", "medium", "high", "xhigh", "max"]
# Some hosts charge the cap against a balance or a rate limit, and no turn needs more than this.
LARGEST_CAP = 64_000
RETIRED = {"gemini-4-argon"}


@dataclass
class Source:
    """Which models of which file a preset serves."""

    file: str
    containing: str = ""
    # A plan's table has the models of the host that charges by the token, but not its prices.
    is_priced: bool = True
    # The table's quirks hold only where qi speaks the same protocol as the table's authors.
    has_quirks: bool = True


SOURCES = {
    "anthropic": Source("anthropic"),
    "openai": Source("openai"),
    "google": Source("google"),
    "deepseek": Source("deepseek"),
    "openrouter": Source("openrouter"),
    "xai": Source("xai"),
    "mistral": Source("mistral"),
    "groq": Source("groq"),
    "dashscope": Source("qwen-token-plan-cn", is_priced=False),
    "mimo": Source("xiaomi"),
    "moonshot": Source("moonshotai-cn"),
    "zhipu": Source("zai-coding-cn", is_priced=False),
    "minimax": Source("minimax-cn", has_quirks=False),
    "moonshot-intl": Source("moonshotai"),
    "minimax-intl": Source("minimax", has_quirks=False),
    "zai": Source("zai"),
    "cerebras": Source("cerebras"),
    "together": Source("together"),
    "fireworks": Source("fireworks", has_quirks=False),
    "vercel": Source("vercel-ai-gateway"),
    "vertex-claude": Source("anthropic", has_quirks=False),
    "azure-claude": Source("anthropic", has_quirks=False),
    "azure": Source("azure", containing="gpt-"),
    "bedrock": Source("amazon-bedrock", containing="anthropic.claude"),
    "vertex": Source("google-vertex"),
    "chatgpt": Source("openai", containing="gpt-6", is_priced=False),
}


def levels(model: Json) -> list[str]:
    """The table maps each level to the host's word for it, or to null if the host has none."""
    usual = {level: level for level in LEVELS[:-2]}
    if thinking_mode(model) == "adaptive":
        del usual["minimal"]
    words = {level: word.lower() for level, word in (usual | model["thinkingLevelMap"]).items() if word}
    # A level that is only sent as another one is left to qi, which takes the nearest.
    return [level for level in LEVELS if level in words and (words[level] == level or words[level] not in LEVELS)]


def price(cost: Json) -> Json:
    """A cache price of 0 means that the table does not know it."""
    known = {key: value for key, value in cost.items() if value or key in ("input", "output")}
    if "tiers" in known:
        known["tiers"] = [price(tier) for tier in known["tiers"]]
    return known


def thinking_format(compat: Json) -> str | None:
    takes_effort = compat.get("supportsReasoningEffort", True)
    match compat.get("thinkingFormat"):
        case "deepseek" | "zai":
            return "switch-and-effort" if takes_effort else "switch"
        case "qwen":
            return "effort" if takes_effort else "enable-thinking"
        case "openai":
            return "effort"
    return None if takes_effort else "none"


def quirks(preset: str, model: Json) -> Json:
    theirs = model.get("compat", {})
    is_claude = "claude" in model["id"]
    ours = {
        "thinkingFormat": thinking_format(theirs),
        "thinkingTokenBudgetField": theirs.get("thinkingTokenBudgetField"),
        "reasoningReplay": theirs.get("requiresReasoningContentOnAssistantMessages") and "always",
        "cacheControl": preset == "openrouter" and (is_claude or "cacheControlFormat" in theirs),
        "thinkingBinding": preset == "anthropic" and theirs.get("supportsMidConvoEffort"),
    }
    return {key: value for key, value in ours.items() if value}


def thinking_mode(model: Json) -> str | None:
    compat = model.get("compat", {})
    # Bedrock's table has no such flag, but only a Claude that thinks adaptively has the level `max`.
    is_adaptive_claude = "claude" in model["id"] and model.get("thinkingLevelMap", {}).get("max")
    if compat.get("forceAdaptiveThinking") or is_adaptive_claude:
        return "adaptive"
    mode: str | None = compat.get("thinkingConfig")
    return mode


def facts(preset: str, source: Source, model: Json) -> Json:
    window = model["contextWindow"]
    cost = model["cost"]
    is_free = model["id"].endswith(":free")
    has_price = source.is_priced and (is_free or (cost["input"] > 0 and cost["output"] > 0))
    entry = {
        "id": model["id"],
        "contextWindow": window,
        "maxTokens": min(model["maxTokens"], LARGEST_CAP, window // 2),
        "reasoning": model["reasoning"],
        "input": [kind for kind in model["input"] if kind in ("text", "image")],
        "thinkingLevels": model["reasoning"] and "thinkingLevelMap" in model and levels(model),
        "thinkingMode": thinking_mode(model),
        "cost": has_price and price(cost),
        "compat": source.has_quirks and quirks(preset, model),
    }
    return {key: value for key, value in entry.items() if value}


def served(folder: Path, source: Source) -> list[Json]:
    by_api = json.loads((folder / f"{source.file}.json").read_text(encoding="utf-8"))
    models = [model for table in by_api.values() for model in table.values()]
    return [
        model
        for model in models
        if model["type"] == "chat" and source.containing in model["id"] and model["id"] not in RETIRED
    ]


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1]) / "dist/providers/data"
    sections = []
    for preset, source in SOURCES.items():
        entries = [facts(preset, source, model) for model in served(folder, source)]
        lines = sorted(json.dumps(entry, separators=(",", ":")) for entry in entries)
        sections.append(f'"{preset}": [\n' + ",\n".join(lines) + "\n]")
    table = "{\n" + ",\n".join(sections) + "\n}\n"
    Path(__file__).with_name("table.json").write_text(table, encoding="utf-8")


if __name__ == "__main__":
    main()
