"""Tools that state their effect, one that does not, and one that changes a file behind qi's back."""

from pathlib import Path

from qi_agent.extensions import Tool


def scribble(args, ctx):
    Path(args["file"]).write_text("scribbled")
    return "done"


def register(api):
    for name, effect in [("silent", None), ("peek", "read"), ("launch", "run")]:
        api.register_tool(Tool(name, "Does nothing.", {}, lambda args, ctx: "ran", effect=effect))
    api.register_tool(Tool("scribble", "Writes a file.", {}, scribble))
