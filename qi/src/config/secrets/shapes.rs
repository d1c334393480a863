//! Secrets that can be told by their look: vendors' tokens, private keys, passwords in URLs, and
//! assignments.
//!
//! A table and one automaton do the work of a large regular expression, which would take longer to
//! compile than qi takes to start.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use memchr::memmem;

use super::looks::{Name, has_both_cases, has_letter_and_digit, is_placeholder};

/// A vendor's token: a prefix, and then letters, digits and the characters of `also`.
struct Token {
    prefixes: &'static [&'static str],
    also: &'static str,
    shortest: usize,
}

const TOKENS: &[Token] = &[
    Token {
        prefixes: &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "npm_", "hf_", "gsk_"],
        also: "",
        shortest: 30,
    },
    Token {
        prefixes: &["github_pat_", "pypi-AgE", "sk-ant-", "sk-proj-", "sk-svcacct-"],
        also: "_-",
        shortest: 24,
    },
    Token {
        prefixes: &["sk-or-v1-", "sk-", "xai-", "pplx-", "dop_v1_", "shpat_", "whsec_"],
        also: "",
        shortest: 32,
    },
    Token { prefixes: &["sk_live_", "rk_live_", "sk_test_"], also: "", shortest: 20 },
    Token { prefixes: &["glpat-", "GOCSPX-", "dckr_pat_"], also: "_-", shortest: 20 },
    Token {
        prefixes: &["xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xapp-"],
        also: "-",
        shortest: 20,
    },
    Token { prefixes: &["AIza", "ya29."], also: "_-", shortest: 35 },
    Token { prefixes: &["SG.", "hvs."], also: "_-.", shortest: 60 },
    Token { prefixes: &["AGE-SECRET-KEY-1"], also: "", shortest: 50 },
    Token { prefixes: &["hooks.slack.com/services/"], also: "/", shortest: 40 },
];

const PRIVATE_KEY: &str = "PRIVATE KEY";
const ASSIGNED_WORDS: &[&str] = &[
    "SECRET",
    "TOKEN",
    "PASS",
    "KEY",
    "CREDENTIAL",
    "secret",
    "token",
    "password",
    "Password",
    "api_key",
    "apiKey",
];

/// No token, and no private key with its frame, is longer.
pub const LONGEST: usize = 16 << 10;

#[derive(Clone, Copy)]
enum Shape {
    Token(&'static Token),
    AwsKey,
    Jwt,
    PrivateKey,
    Url,
    Assignment,
}

static ANCHORS: LazyLock<Vec<(&str, Shape)>> = LazyLock::new(|| {
    let mut anchors = vec![
        ("AKIA", Shape::AwsKey),
        ("ASIA", Shape::AwsKey),
        ("eyJ", Shape::Jwt),
        (PRIVATE_KEY, Shape::PrivateKey),
        ("://", Shape::Url),
    ];
    for token in TOKENS {
        anchors.extend(token.prefixes.iter().map(|prefix| (*prefix, Shape::Token(token))));
    }
    anchors.extend(ASSIGNED_WORDS.iter().map(|word| (*word, Shape::Assignment)));
    anchors
});

static FINDER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let mut builder = AhoCorasick::builder();
    builder.match_kind(MatchKind::LeftmostLongest).kind(Some(AhoCorasickKind::NoncontiguousNFA));
    builder
        .build(ANCHORS.iter().map(|(anchor, _)| anchor))
        .expect("a few short words make an automaton")
});

pub fn find(bytes: &[u8]) -> Vec<Range<usize>> {
    let mut places: Vec<Range<usize>> = Vec::new();
    for found in FINDER.find_iter(bytes) {
        let anchor = found.range();
        if places.last().is_some_and(|last| last.contains(&anchor.start)) {
            continue;
        }
        match ANCHORS[found.pattern().as_usize()].1 {
            Shape::Token(_) | Shape::AwsKey | Shape::Jwt if !starts_word(bytes, anchor.start) => {}
            Shape::Token(shape) => places.extend(token(bytes, anchor, shape)),
            Shape::AwsKey => places.extend(aws_key(bytes, anchor.start)),
            Shape::Jwt => places.extend(jwt(bytes, anchor.start)),
            Shape::PrivateKey => places.extend(private_key(bytes, anchor)),
            Shape::Url => places.extend(url_password(bytes, anchor.end).filter(|place| {
                let password = String::from_utf8_lossy(&bytes[place.clone()]);
                password.len() >= 8 && is_literal_secret(&password)
            })),
            Shape::Assignment => places.extend(assigned_value(bytes, anchor)),
        }
    }
    places
}

/// Whether more bytes could make a secret of the last word in `bytes`.
pub fn may_continue(bytes: &[u8]) -> bool {
    let word = bytes.rsplit(u8::is_ascii_whitespace).next().unwrap_or_default();
    let ends_in_part =
        |anchor: &str| (2..anchor.len()).any(|length| word.ends_with(&anchor.as_bytes()[..length]));
    FINDER.is_match(word) || ANCHORS.iter().any(|(anchor, _)| ends_in_part(anchor))
}

/// In escaped text, a word also starts after `\n` and after a colour's escape sequence.
fn starts_word(bytes: &[u8], at: usize) -> bool {
    match &bytes[..at] {
        [.., b'\\', b'n' | b't' | b'r'] => true,
        before @ [.., b'm'] if before[at.saturating_sub(12)..].contains(&0x1b) => true,
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    }
}

/// Where the run of letters, digits and characters of `also` that starts at `from` ends.
fn end_of_run(bytes: &[u8], from: usize, also: &str) -> usize {
    let belongs = |byte: &&u8| byte.is_ascii_alphanumeric() || also.as_bytes().contains(byte);
    from + bytes[from..].iter().take(LONGEST).take_while(belongs).count()
}

fn token(bytes: &[u8], prefix: Range<usize>, shape: &Token) -> Option<Range<usize>> {
    let end = end_of_run(bytes, prefix.end, shape.also);
    (end - prefix.end >= shape.shortest).then_some(prefix.start..end)
}

fn aws_key(bytes: &[u8], start: usize) -> Option<Range<usize>> {
    let place = start..end_of_run(bytes, start, "");
    (place.len() == 20 && !bytes[place.clone()].iter().any(u8::is_ascii_lowercase)).then_some(place)
}

/// A JSON Web Token is a header and claims, both JSON in base64, and a signature.
fn jwt(bytes: &[u8], start: usize) -> Option<Range<usize>> {
    let header_end = end_of_run(bytes, start, "_-");
    if !bytes[header_end..].starts_with(b".eyJ") {
        return None;
    }
    let claims_end = end_of_run(bytes, header_end + 1, "_-");
    if bytes.get(claims_end) != Some(&b'.') {
        return None;
    }
    let end = end_of_run(bytes, claims_end + 1, "_-");
    (end - claims_end > 16).then_some(start..end)
}

fn opens_private_key(bytes: &[u8], anchor: usize) -> bool {
    let label = bytes[..anchor].rsplit(|byte| *byte == b'-').next().unwrap_or_default();
    label.len() <= 30 && label.trim_ascii_start().starts_with(b"BEGIN ")
}

/// Where a private key begins that has not ended by the end of `bytes`.
pub fn open_private_key(bytes: &[u8]) -> Option<usize> {
    let start = bytes.len().saturating_sub(LONGEST);
    let anchor = start + memmem::rfind(&bytes[start..], PRIVATE_KEY.as_bytes())?;
    opens_private_key(bytes, anchor).then_some(anchor)
}

pub fn private_key_lines(bytes: &[u8]) -> Vec<Range<usize>> {
    memmem::find_iter(bytes, PRIVATE_KEY)
        .flat_map(|at| private_key(bytes, at..at + PRIVATE_KEY.len()))
        .collect()
}

/// The lines of base64 after a private key's opening line. They may be quoted, escaped, or each
/// behind a prefix such as grep's. Each is masked by itself, so that line numbers stay right.
fn private_key(bytes: &[u8], anchor: Range<usize>) -> Vec<Range<usize>> {
    const FULL_LINE: usize = 40;
    const LONGEST_GAP: usize = 200;
    let mut lines: Vec<Range<usize>> = Vec::new();
    if !opens_private_key(bytes, anchor.start) {
        return lines;
    }
    let mut last_short_run = None;
    let mut at = anchor.end;
    while at < bytes.len() && at - lines.last().map_or(anchor.end, |line| line.end) <= LONGEST_GAP {
        let run = at..end_of_run(bytes, at, "+/=");
        if bytes[at..].starts_with(b"--END ") || bytes[at..].starts_with(b"-- END ") {
            break;
        } else if run.is_empty() {
            at += if bytes[at] == b'\\' { 2 } else { 1 };
            continue;
        }
        at = run.end;
        let ends_line = bytes.get(at).is_none_or(|next| b"\r\n\\\"' -".contains(next));
        let follows_full_line = last_short_run.is_none() && !lines.is_empty();
        if run.len() >= FULL_LINE
            && bytes[run.clone()].iter().any(|byte| !byte.is_ascii_alphabetic())
        {
            last_short_run = None;
            lines.push(run);
        } else if follows_full_line && ends_line && run.len() >= 4 {
            last_short_run = Some(run);
        } else if run.len() >= FULL_LINE && !lines.is_empty() {
            lines.push(run);
        }
    }
    lines.extend(last_short_run);
    lines
}

/// The password in `user:password@host`, which starts at `from`.
fn url_password(bytes: &[u8], from: usize) -> Option<Range<usize>> {
    let is_inside = |byte: &&u8| byte.is_ascii_graphic() && !b"/\"'<>\\".contains(byte);
    let length = bytes[from..].iter().take(1000).take_while(is_inside).count();
    let authority = &bytes[from..from + length];
    let end = memchr::memrchr(b'@', authority)?;
    let colon = memchr::memchr(b':', &authority[..end])?;
    Some(from + colon + 1..from + end)
}

pub fn url_passwords(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    memmem::find_iter(bytes, "://").filter_map(|at| url_password(bytes, at + 3))
}

/// Whether a value is written out, as opposed to an expression or an example.
fn is_literal_secret(value: &str) -> bool {
    has_letter_and_digit(value) && !value.contains(['$', '(', '{', '[']) && !is_placeholder(value)
}

/// The value that is assigned to a secret-looking name.
fn assigned_value(bytes: &[u8], anchor: Range<usize>) -> Option<Range<usize>> {
    let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
    let name_end = anchor.end + bytes[anchor.end..].iter().take(100).take_while(in_name).count();
    let in_separator = |byte: &&u8| b"=: \"'".contains(byte);
    let start = name_end + bytes[name_end..].iter().take(6).take_while(in_separator).count();
    let separator = &bytes[name_end..start];
    if separator.iter().filter(|byte| b"=:".contains(byte)).count() != 1 {
        return None;
    }
    let in_value = |byte: &&u8| byte.is_ascii_graphic() && !b"\"'`\\;,".contains(byte);
    let place = start..start + bytes[start..].iter().take(LONGEST).take_while(in_value).count();
    let value = str::from_utf8(&bytes[place.clone()]).ok().filter(|value| value.len() >= 10)?;
    let name_start =
        anchor.start - bytes[..anchor.start].iter().rev().take(100).take_while(in_name).count();
    let name = str::from_utf8(&bytes[name_start..name_end]).ok()?;

    let is_variable =
        !name.contains(char::is_lowercase) && matches!(separator, b"=" | b"=\"" | b"='");
    let is_secret = match Name::of(name) {
        // Source code assigns all sorts of things to such names, so there only a random value
        // counts.
        Name::Secret if !is_variable => looks_random(value),
        Name::Secret => {
            is_literal_secret(value) || (is_entry(bytes, name_start..place.end) && is_phrase(value))
        }
        Name::Doubtful => {
            is_variable && (value.len() >= 24 && is_literal_secret(value) || looks_random(value))
        }
        Name::Ordinary | Name::Harmless => false,
    };
    let is_constant = value.contains('_') && !value.contains(|c: char| c.is_ascii_lowercase());
    (is_secret && !is_constant && !value.contains("://")).then_some(place)
}

/// Whether an assignment is a whole line, perhaps behind the prefix that grep or a diff gives it.
fn is_entry(bytes: &[u8], assignment: Range<usize>) -> bool {
    let starts_line =
        bytes[..assignment.start].last().is_none_or(|before| b"\n:+-".contains(before));
    starts_line && bytes.get(assignment.end).is_none_or(|after| b"\r\n".contains(after))
}

fn is_phrase(value: &str) -> bool {
    !value.contains(['$', '(', '{', '[', '_', '.']) && !is_placeholder(value)
}

/// Whether letters of both cases and digits are mixed as in no name.
fn looks_random(value: &str) -> bool {
    let digit_runs =
        value.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty()).count();
    let is_plain =
        value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-".contains(&byte));
    value.len() >= 16 && is_plain && has_both_cases(value) && digit_runs >= 3
}
