//! Whether a name or a value looks secret.

use std::path::Path;

/// A name that ends in one of these, alone or joined to another word, holds a secret.
const SECRET_WORDS: &[&str] =
    &["SECRET", "TOKEN", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS", "APIKEY"];

/// These are also the ends of ordinary words, so they count only as whole words.
const SHORT_SECRET_WORDS: &[&str] = &["PASS", "PWD", "PW", "PAT"];

/// These have harmless uses too, as in `SORT_KEY`.
const DOUBTFUL_WORDS: &[&str] = &["KEY", "KEYS", "AUTH", "SALT", "COOKIE", "WEBHOOK", "DSN"];

/// After one of these, `KEY` is a secret.
const KINDS_OF_KEY: &[&str] = &[
    "API",
    "ACCESS",
    "PRIVATE",
    "MASTER",
    "SIGNING",
    "ENCRYPTION",
    "AUTH",
    "LICENSE",
    "SERVICE",
    "ADMIN",
    "APP",
];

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
        let is_secret_word =
            |word: &String| SECRET_WORDS.iter().any(|secret| word.ends_with(secret));
        let is_secret_key = words
            .windows(2)
            .any(|pair| pair[1] == "KEY" && KINDS_OF_KEY.contains(&pair[0].as_str()));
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

pub fn has_letter_and_digit(value: &str) -> bool {
    value.contains(|c: char| c.is_ascii_digit())
        && value.contains(|c: char| c.is_ascii_alphabetic())
}

pub fn looks_generated(value: &str) -> bool {
    let is_base64 =
        value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-".contains(&byte));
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
        || value
            .strip_prefix('$')
            .is_some_and(|name| !name.contains(['$', '/']) && !has_both_cases(name));
    let is_note = [("<", ">"), ("[", "]"), ("{{", "}}")].iter().any(|(open, close)| {
        value.starts_with(open) && (value.contains(close) || !has_letter_and_digit(value))
    }) || value.contains("${");
    let is_word =
        ["true", "false", "none", "null", "yes", "no", "on", "off"].contains(&lower.as_str());
    let is_filler = ["your", "xxx", "***", "...", "change", "replace"]
        .iter()
        .any(|start| lower.starts_with(start));
    value.len() < 3
        || is_path
        || is_reference
        || is_note
        || is_word
        || (is_filler && !has_letter_and_digit(value))
}

/// Whether a value is unlikely to turn up in ordinary text by chance.
pub fn is_distinctive(value: &str) -> bool {
    let is_word = value.chars().all(|c| c.is_alphabetic() || "_-. ".contains(c));
    let is_number = value.chars().all(|c| c.is_ascii_digit());
    let is_identifier =
        value.contains('_') && value.chars().all(|c| c.is_ascii_lowercase() || c == '_');
    (value.len() >= 12 && !is_identifier) || (value.len() >= 8 && !is_word && !is_number)
}
