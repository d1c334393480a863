//! Learning secrets from variables, and from the entries of `.env` files and their like.

use std::ffi::OsStr;

use super::known::Known;
use super::looks::{Name, has_letter_and_digit, is_distinctive, is_placeholder, looks_generated};
use super::shapes;

/// Whether a file of this name holds `NAME=value` entries that are meant to stay private.
pub fn is_env_file(name: &OsStr) -> bool {
    const NAMES: &[&str] = &[
        ".envrc",
        ".flaskenv",
        ".dev.vars",
        ".npmrc",
        ".pypirc",
        ".netrc",
        ".pgpass",
        ".git-credentials",
        "credentials",
        "credentials.toml",
        ".secrets",
        "secrets.toml",
        "secrets.yaml",
        "secrets.yml",
        "secrets.json",
    ];
    let name = name.as_encoded_bytes();
    let starts = |start: &str| {
        name.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start.as_bytes()))
    };
    let is_private = name.ends_with(b".env")
        || name.ends_with(b".tfvars")
        || [".env.", ".env-", ".env_"].into_iter().any(starts)
        || NAMES.iter().any(|known| known.as_bytes() == name);
    let holds = |word: &str| memchr::memmem::find(name, word.as_bytes()).is_some();
    is_private && !["example", "sample", "template", ".dist"].into_iter().any(holds)
}

/// Whether a file of this name is an `.env` file or likely to hold a private key.
pub fn may_hold_secrets(name: &OsStr) -> bool {
    let bytes = name.as_encoded_bytes();
    let is_ssh_key =
        ["id_rsa", "id_ecdsa", "id_ed25519"].iter().any(|known| known.as_bytes() == bytes);
    is_ssh_key || bytes.ends_with(b".pem") || bytes.ends_with(b".key") || is_env_file(name)
}

/// `before` is the text that leads up to the value where it was found.
fn learn_entry(known: &mut Known, name: Name, before: &str, value: &str) {
    for place in shapes::url_passwords(value.as_bytes()) {
        let password = &value[place.clone()];
        if is_distinctive(password) && !is_placeholder(password) {
            known.add(password);
        } else if !is_placeholder(password) {
            known.add_between(&value[..place.start], password, "@");
        }
    }
    let is_secret = name == Name::Secret
        || (name == Name::Doubtful && value.len() >= 16 && has_letter_and_digit(value));
    if !is_secret || is_placeholder(value) {
        return;
    }
    if !is_distinctive(value) {
        return known.add_between(before, value, "");
    }
    // Output is masked line by line, and the frame of a private key is no secret.
    for line in
        value.lines().map(str::trim).filter(|line| is_distinctive(line) && !line.ends_with("-----"))
    {
        known.add(line);
    }
}

pub fn learn_variable(known: &mut Known, name: &str, value: &str) {
    learn_entry(known, Name::of(name), &format!("{name}="), value.trim());
}

/// Learns from lines such as `export NAME="value"`, `name = value` and `name: value`, commented out
/// or not.
pub fn learn_file(known: &mut Known, content: &str) {
    let mut offset = 0;
    for whole_line in content.split(['\n', '\r']) {
        let line = whole_line.trim();
        let from_line = content[offset..].trim_start();
        offset += whole_line.len() + 1;
        learn_netrc_line(known, line);
        learn_inner_entries(known, line);
        let Some(separator) = line.find('=').into_iter().chain(line.find(": ")).min() else {
            learn_entry(known, Name::Ordinary, "", line);
            continue;
        };
        let name = line[..separator]
            .split_whitespace()
            .next_back()
            .unwrap_or_default()
            .trim_start_matches('#');
        let rest = line[separator + 1..].trim_start();
        let value_start = line.len() - rest.len();
        let (quote, value) = unquote(rest);
        let before = &line[line.find(name).unwrap_or(0)..value_start + quote];
        let kind = match Name::of(name) {
            Name::Ordinary if looks_generated(value) => Name::Secret,
            kind => kind,
        };
        learn_entry(known, kind, before, value);
        // A quote that this line leaves open goes on over the next lines.
        if quote == 1
            && value.len() + 1 == rest.len()
            && from_line[value_start + 1..].contains(&rest[..1])
        {
            learn_entry(known, kind, before, unquote(&from_line[value_start..]).1);
        }
    }
}

/// Learns from `machine host login name password value`.
fn learn_netrc_line(known: &mut Known, line: &str) {
    let Some((before, after)) = line.split_once("password ") else { return };
    if !before.contains(['=', ':', '#']) && !after.trim_start().starts_with(['=', ':']) {
        let value = after.split_whitespace().next().unwrap_or_default();
        learn_entry(known, Name::Secret, &format!("{before}password "), value);
    }
}

/// Learns the entries inside a line, as in a connection string, the query of a URL, or JSON.
fn learn_inner_entries(known: &mut Known, line: &str) {
    for (separator, _) in line.match_indices(['=', ':']) {
        let named = line[..separator].trim_end_matches('"');
        let lead =
            named.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        if !lead.ends_with([';', '?', '&', '"']) {
            continue;
        }
        let rest = line[separator + 1..].trim_start();
        let (quote, value) = match unquote(rest) {
            (0, value) => {
                (0, value.split([';', '&', ',', '}', '"', '\'', ' ']).next().unwrap_or_default())
            }
            quoted => quoted,
        };
        let before = &line[lead.len()..line.len() - rest.len() + quote];
        if !value.starts_with(['{', '[']) || quote == 1 {
            learn_entry(known, Name::of(&named[lead.len()..]), before, value);
        }
    }
}

/// Learns from the lines of `.pgpass`, which are `host:port:database:user:password`.
pub fn learn_postgres_file(known: &mut Known, content: &str) {
    for line in content.lines().map(str::trim) {
        if let Some(password) = line.splitn(5, ':').nth(4) {
            learn_entry(known, Name::Secret, &line[..line.len() - password.len()], password);
        }
    }
}

/// The length of the opening quote, and the value without its quotes or a comment.
fn unquote(written: &str) -> (usize, &str) {
    let Some(quote) = written.chars().next().filter(|c| "\"'`".contains(*c)) else {
        return (0, written.split(" #").next().unwrap_or_default().trim_end());
    };
    let inside = &written[1..];
    let closing = inside.match_indices(quote).find(|(at, _)| !inside[..*at].ends_with('\\'));
    (1, closing.map_or(inside, |(at, _)| &inside[..at]))
}
