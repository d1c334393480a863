//! Telling a call to one of qi's tools from a call to one of the agent's own.

use serde_json::{Value, json};

use super::HOST;
use crate::provider::{items, text};

/// Whether an ACP tool call is for the host's server. ACP has no field for that, so agents show it
/// in the name.
pub fn is_for_host(call: &Value) -> bool {
    let meta = call["_meta"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| key.ends_with("toolName"));
    // A title can be a command line that the model wrote, so a real name has the last word.
    let name =
        meta.map(|(_, name)| name).chain([&call["name"], &call["title"]]).find_map(Value::as_str);
    name.is_some_and(is_host_name)
}

fn is_host_name(name: &str) -> bool {
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
    };
    let bare = name.strip_prefix("mcp__").or(name.strip_prefix("mcp_")).unwrap_or(name);
    [HOST.to_owned(), HOST.replace('-', "_")].iter().any(|server| {
        let prefixed =
            bare.strip_prefix(server).and_then(|rest| rest.strip_prefix(['_', '/', '.', ':']));
        prefixed.or(name.strip_suffix(&format!(" ({server} MCP Server)"))).is_some_and(is_word)
    })
}

/// The answer to a request for permission. It is never "always", which the agent would remember
/// outside qi.
pub fn verdict(request: &Value, allowed: bool) -> Value {
    let kind = if allowed { "allow_once" } else { "reject_once" };
    match items(&request["options"]).iter().find(|option| text(&option["kind"]) == kind) {
        Some(option) => json!({"outcome": {"outcome": "selected", "optionId": option["optionId"]}}),
        None => json!({"outcome": {"outcome": "cancelled"}}),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_name_under_the_hosts_server_is_the_hosts() {
        for title in [
            "mcp__qi-host__read",
            "mcp__qi_host__read",
            "qi-host_read",
            "read (qi-host MCP Server)",
        ] {
            assert!(is_for_host(&json!({"title": title})), "{title}");
        }
        for title in [
            "read",
            "mcp__other__read",
            "grep qi-host_read",
            "qi-host_read; rm x",
            "qi-hostile_read",
            "",
        ] {
            assert!(!is_for_host(&json!({"title": title})), "{title}");
        }
        assert!(is_for_host(
            &json!({"title": "Reading", "_meta": {"vendor/toolName": "mcp__qi_host__read"}})
        ));
        assert!(!is_for_host(
            &json!({"title": "qi-host_read", "_meta": {"vendor/toolName": "Bash"}})
        ));
    }
}
