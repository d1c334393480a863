//! Cutting, cleaning and comparing strings. Every cut lands on a character boundary.

use std::borrow::Cow;
use std::time::Duration;

use unicode_width::UnicodeWidthChar;

/// Turns bytes into text: UTF-8, or UTF-16 when a byte-order mark says so.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Works like [`decode`], and also the first line that has bytes which are no such text. Those
/// become U+FFFD.
pub fn decode_checked(bytes: &[u8]) -> (Cow<'_, str>, Option<NotUtf8>) {
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    let damage = had_errors.then(|| NotUtf8 {
        line: text.lines().take_while(|line| !line.contains('\u{fffd}')).count() + 1,
    });
    (text, damage)
}

/// Text in an encoding that qi does not guess.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("line {line} is neither UTF-8 nor UTF-16 with a byte-order mark")]
pub struct NotUtf8 {
    pub line: usize,
}

impl NotUtf8 {
    /// The words that go to the model with such a text.
    pub fn note(self) -> String {
        format!(
            "[This text is not UTF-8, first at line {}. Other bytes are shown as \u{fffd}.]",
            self.line
        )
    }
}

/// Whether a piece that was cut out of a longer text is UTF-8, apart from half a character at
/// either end.
pub fn is_utf8_when_whole(piece: &[u8]) -> bool {
    let cut_off = piece.iter().take(3).take_while(|byte| (0x80..0xc0).contains(*byte)).count();
    str::from_utf8(&piece[cut_off..]).err().is_none_or(|error| error.error_len().is_none())
}

/// A JSON string without its quotes, and any other value as JSON.
pub fn plain(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The first `limit` bytes at most.
pub fn head(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// The last `limit` bytes at most.
pub fn tail(text: &str, limit: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(limit))..]
}

/// Keeps both ends of a text that is over `limit` bytes, and says how much went.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let start = head(text, limit / 2);
    let end = tail(text, limit / 2);
    format!(
        "{start}\n[{} of {} bytes left out]\n{end}",
        text.len() - start.len() - end.len(),
        text.len()
    )
    .into()
}

/// Makes text safe to send to a terminal: escape sequences go, and so do controls other than
/// newline and tab.
///
/// No escape character survives, so a sequence that is split over two calls is harmless too.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unsafe_char = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(unsafe_char) {
        return text.into();
    }
    console::strip_ansi_codes(text).replace(unsafe_char, "").into()
}

/// One printable line of at most `columns` terminal cells.
pub fn one_line(text: &str, columns: usize) -> String {
    let start = head(text.trim_start(), columns.saturating_mul(16));
    let words = printable(start).split_whitespace().collect::<Vec<_>>().join(" ");
    clip(&words, columns).into_owned()
}

/// Cuts a line to `columns` terminal cells, marking the cut.
pub fn clip(line: &str, columns: usize) -> Cow<'_, str> {
    let mut used = 0;
    let mut fits = 0;
    for (at, c) in line.char_indices() {
        used += c.width().unwrap_or(0);
        if used > columns {
            return format!("{}{}", &line[..fits], if columns > 0 { "…" } else { "" }).into();
        }
        if used < columns {
            fits = at + c.len_utf8();
        }
    }
    line.into()
}

/// The candidate that `typed` was probably meant to be.
pub fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = head(typed, 200).to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| {
            (strsim::normalized_damerau_levenshtein(&typed, &candidate.to_lowercase()), candidate)
        })
        .filter(|(score, _)| *score >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Whether `typed` is `name` but for its letter case and one wrong, missing, extra or swapped
/// letter.
pub fn is_one_slip_from(typed: &str, name: &str) -> bool {
    typed.len() >= 3
        && typed.len() <= name.len() + 1
        && strsim::damerau_levenshtein(&typed.to_lowercase(), &name.to_lowercase()) <= 1
}

/// A sentence to append to an error about `typed`; empty when nothing is close.
pub fn did_you_mean<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    closest(typed, candidates).map(|name| format!(" Did you mean `{name}`?")).unwrap_or_default()
}

/// Escapes text for HTML or XML, inside an element or a quoted attribute.
pub fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// `1 file`, `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `950`, `12.3k`, `1.0M`.
pub fn compact_number(number: u64) -> String {
    match number {
        0..1_000 => number.to_string(),
        1_000..999_950 => format!("{:.1}k", number as f64 / 1e3),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

/// `0.4s`, `12s`, `3m 20s`.
pub fn elapsed(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{:.1}s", duration.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds => format!("{}m {}s", seconds / 60, seconds % 60),
    }
}

/// Reads `90`, `90s`, `10m` or `1h 30m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let seconds =
        text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let spelled =
        || text.trim().to_lowercase().parse::<jiff::SignedDuration>().ok()?.try_into().ok();
    seconds
        .or_else(spelled)
        .ok_or_else(|| format!("`{text}` is not a duration such as 90s, 10m or 1h"))
}
