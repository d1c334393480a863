//! The names of tools, which rules and lists may give as qi does or as Claude Code does.

/// Each of qi's tools with Claude Code's name for it.
const PAIRS: &[(&str, &str)] = &[
    ("bash", "Bash"),
    ("powershell", "PowerShell"),
    ("read", "Read"),
    ("ls", "LS"),
    ("find", "Glob"),
    ("grep", "Grep"),
    ("write", "Write"),
    ("edit", "Edit"),
    ("edit", "MultiEdit"),
    ("clarify", "AskUserQuestion"),
    ("subagent", "Agent"),
    ("subagent", "Task"),
];

/// Claude Code's tools that qi has no counterpart of. A rule for one is no slip.
const ABSENT: &[&str] = &[
    "WebFetch",
    "WebSearch",
    "NotebookEdit",
    "NotebookRead",
    "TodoWrite",
    "TodoRead",
    "Skill",
    "SlashCommand",
    "BashOutput",
    "KillShell",
    "KillBash",
    "ExitPlanMode",
    "EnterPlanMode",
    "TaskOutput",
    "LSP",
    "Monitor",
    "ToolSearch",
];

/// qi's name for a tool, in lower case.
pub fn own_name(name: &str) -> String {
    let pair = PAIRS.iter().find(|(_, foreign)| foreign.eq_ignore_ascii_case(name));
    pair.map_or_else(|| name.to_ascii_lowercase(), |(own, _)| (*own).to_owned())
}

/// Claude Code's names for one of qi's tools, the usual one first.
pub fn foreign_names(name: &str) -> impl Iterator<Item = &str> {
    PAIRS.iter().filter(move |(own, _)| *own == name).map(|(_, foreign)| *foreign)
}

pub fn is_absent(name: &str) -> bool {
    ABSENT.iter().any(|absent| absent.eq_ignore_ascii_case(name))
}

/// Whether a name, or a glob such as `mcp__*`, covers a tool. `mcp__db` covers all the tools of
/// that server.
pub fn covers(patterns: &[String], name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    patterns.iter().any(|written| {
        let pattern = written.to_ascii_lowercase();
        let is_server = pattern.starts_with("mcp__")
            && name.strip_prefix(&pattern).is_some_and(|rest| rest.starts_with("__"));
        pattern == name || own_name(written) == name || is_server || is_glob_of(&pattern, &name)
    })
}

fn is_glob_of(pattern: &str, name: &str) -> bool {
    let mut letters: Vec<_> = pattern.chars().collect();
    // `**` is no valid glob here, and one that matched nothing would withhold nothing.
    letters.dedup_by(|one, other| *one == '*' && *other == '*');
    glob::Pattern::new(&String::from_iter(letters)).is_ok_and(|glob| glob.matches(name))
}
