//! Which variables, and which entries of an `.env` file, look secret.

use std::ffi::OsStr;
use std::path::Path;

use super::known::Known;
use super::shapes;

/// A name that ends in one of these, alone or joined to another word, holds a secret.
const SECRET_WORDS: &[&str] =
    &["SECRET", "TOKEN", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS", "APIKEY"];
/// These are also the ends of ordinary words, so they count only as whole words.
const SHORT_SECRET_WORDS: &[&str] = &["PASS", "PWD", "PW", "PAT"];
/// These have harmless uses too, as in `SORT_KEY`.
const DOUBTFUL_WORDS: &[&str] = &["KEY", "KEYS", "AUTH", "SALT", "COOKIE", "WEBHOOK", "DSN"];
/// After one of these, `KEY` is a secret.
const KINDS_OF_KEY: &[&str] =
    &["API", "ACCESS", "PRIVATE", "MASTER", "SIGNING", "ENCRYPTION", "AUTH", "LICENSE", "SERVICE", "ADMIN", "APP"];
/// A name that ends in one of these tells something about a secret, and does not hold it.
const FACTS: &[&str] = &[
    "FILE",
    "PATH",
    "DIR",
    "NAME",
    "ID",
    "TYPE",
    "SOCK",
    "HEADER",
    "PREFIX",
    "LENGTH",
    "SIZE",
    "TTL",
    "EXPIRY",
    "TIMEOUT",
    "LIMIT",
    "ENABLED",
    "ENV",
    "VAR",
    "COMMAND",
    "CMD",
    "HELPER",
    "STORE",
    "BACKEND",
    "PROVIDER",
    "METHOD",
    "MODE",
    "ALGORITHM",
    "ENDPOINT",
    "HOST",
    "PORT",
    "USER",
    "USERNAME",
    "ARN",
    "VERSION",
    "SECONDS",
    "MINUTES",
    "DAYS",
    "IN",
    "FIELD",
    "ISSUER",
    "AUDIENCE",
    "DOMAIN",
    "REGION",
    "MODEL",
    "EMAIL",
    "SUBJECT",
    "TEMPLATE",
    "SCOPE",
];

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Name {
    /// The name says that its value is no secret.
    Harmless,
    Ordinary,
    Doubtful,
    Secret,
}

impl Name {
    pub fn of(name: &str) -> Self {
        let words = words(name);
        let has = |list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
        let last = words.last().map_or("", String::as_str);
        let is_address = matches!(last, "URL" | "URI") && !has(&["WEBHOOK"]);
        if words.ends_with(&["SECRET".into(), "ID".into()]) || last == "COOKIE" {
            return Self::Doubtful;
        }
        if FACTS.contains(&last) || is_address || has(&["PUBLIC", "PUBLISHABLE"]) || name == "PWD" {
            return Self::Harmless;
        }
        let is_secret_word = |word: &String| SECRET_WORDS.iter().any(|secret| word.ends_with(secret));
        let is_secret_key = words.windows(2).any(|pair| pair[1] == "KEY" && KINDS_OF_KEY.contains(&pair[0].as_str()));
        if words.iter().any(is_secret_word) || has(SHORT_SECRET_WORDS) || is_secret_key {
            Self::Secret
        } else if has(DOUBTFUL_WORDS) {
            Self::Doubtful
        } else {
            Self::Ordinary
        }
    }
}

/// The words of `DB_PASSWORD` or `dbPassword`, in capitals.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(name.len() + 4);
    let mut is_after_small_letter = false;
    for letter in name.chars() {
        if is_after_small_letter && letter.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_uppercase() } else { ' ' });
        is_after_small_letter = letter.is_ascii_lowercase();
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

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
    let starts = |start: &str| name.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start.as_bytes()));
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
    let is_ssh_key = ["id_rsa", "id_ecdsa", "id_ed25519"].iter().any(|known| known.as_bytes() == bytes);
    is_ssh_key || bytes.ends_with(b".pem") || bytes.ends_with(b".key") || is_env_file(name)
}

pub fn has_letter_and_digit(value: &str) -> bool {
    value.contains(|c: char| c.is_ascii_digit()) && value.contains(|c: char| c.is_ascii_alphabetic())
}

fn looks_generated(value: &str) -> bool {
    let is_base64 = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-".contains(&byte));
    value.len() >= 32 && is_base64 && has_both_cases(value) && has_letter_and_digit(value)
}

pub fn has_both_cases(value: &str) -> bool {
    value.contains(char::is_uppercase) && value.contains(char::is_lowercase)
}

fn is_usual_path(value: &str) -> bool {
    !has_letter_and_digit(value) || (value[1..].contains(['/', '.']) && !looks_generated(value))
}

/// Whether a value is a switch, a path, or a note that says what to put there.
pub fn is_placeholder(value: &str) -> bool {
    let lower = value.to_lowercase();
    let is_path = ["./", "../", "~/"].iter().any(|start| value.starts_with(start))
        || (value.starts_with('/') && (is_usual_path(value) || Path::new(value).exists()));
    let is_reference = value.starts_with("$(")
        || value.strip_prefix('$').is_some_and(|name| !name.contains(['$', '/']) && !has_both_cases(name));
    let is_note = [("<", ">"), ("[", "]"), ("{{", "}}")]
        .iter()
        .any(|(open, close)| value.starts_with(open) && (value.contains(close) || !has_letter_and_digit(value)))
        || value.contains("${");
    let is_word = ["true", "false", "none", "null", "yes", "no", "on", "off"].contains(&lower.as_str());
    let is_filler = ["your", "xxx", "***", "...", "change", "replace"].iter().any(|start| lower.starts_with(start));
    value.len() < 3 || is_path || is_reference || is_note || is_word || (is_filler && !has_letter_and_digit(value))
}

/// Whether a value is unlikely to turn up in ordinary text by chance.
fn is_distinctive(value: &str) -> bool {
    let is_word = value.chars().all(|c| c.is_alphabetic() || "_-. ".contains(c));
    let is_number = value.chars().all(|c| c.is_ascii_digit());
    let is_identifier = value.contains('_') && value.chars().all(|c| c.is_ascii_lowercase() || c == '_');
    (value.len() >= 12 && !is_identifier) || (value.len() >= 8 && !is_word && !is_number)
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
    let is_secret =
        name == Name::Secret || (name == Name::Doubtful && value.len() >= 16 && has_letter_and_digit(value));
    if !is_secret || is_placeholder(value) {
        return;
    }
    if !is_distinctive(value) {
        return known.add_between(before, value, "");
    }
    // Output is masked line by line, and the frame of a private key is no secret.
    for line in value.lines().map(str::trim).filter(|line| is_distinctive(line) && !line.ends_with("-----")) {
        known.add(line);
    }
}

pub fn learn_variable(known: &mut Known, name: &str, value: &str) {
    learn_entry(known, Name::of(name), &format!("{name}="), value.trim());
}

/// Learns from lines such as `export NAME="value"`, `name = value` and `name: value`, commented out or not.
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
        let name = line[..separator].split_whitespace().next_back().unwrap_or_default().trim_start_matches('#');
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
        if quote == 1 && value.len() + 1 == rest.len() && from_line[value_start + 1..].contains(&rest[..1]) {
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
        let lead = named.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        if !lead.ends_with([';', '?', '&', '"']) {
            continue;
        }
        let rest = line[separator + 1..].trim_start();
        let (quote, value) = match unquote(rest) {
            (0, value) => (0, value.split([';', '&', ',', '}', '"', '\'', ' ']).next().unwrap_or_default()),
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
