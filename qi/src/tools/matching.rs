//! Finding the text that an edit means.
//!
//! A folded copy of the file is searched, but only to locate: bytes outside a match are copied from
//! the original.

use std::ops::Range;

use memchr::memmem;

use crate::base::text_file::split_ending;
use crate::base::{diff, text};

/// The largest file that is edited, or that an edit makes.
pub const FILE_LIMIT: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Fold {
    LineEndings,
    /// The match also forgives typographic quotes, dashes and spaces, and blanks at the end of a
    /// line.
    Typography,
}

struct Folded {
    bytes: Vec<u8>,
    /// From each `(folded, original)` position on, the two advance together.
    anchors: Vec<(usize, usize)>,
}

impl Folded {
    fn new(source: &[u8], fold: Fold) -> Self {
        let mut folded = Self { bytes: Vec::with_capacity(source.len()), anchors: vec![(0, 0)] };
        let mut at = 0;
        while at < source.len() {
            let rest = &source[at..];
            let blanks = if fold == Fold::Typography {
                rest.iter().take_while(|b| b" \t".contains(b)).count()
            } else {
                0
            };
            let (byte, length) = match &rest[blanks..] {
                [b'\r', b'\n', ..] => (b'\n', blanks + 2),
                [b'\n', ..] => (b'\n', blanks + 1),
                _ if blanks > 0 => {
                    folded.bytes.extend_from_slice(&rest[..blanks]);
                    at += blanks;
                    continue;
                }
                [0xC2 | 0xE2 | 0xE3, ..] if fold == Fold::Typography => {
                    plain_form(rest).unwrap_or((rest[0], 1))
                }
                _ => (rest[0], 1),
            };
            folded.bytes.push(byte);
            at += length;
            if length > 1 {
                folded.anchors.push((folded.bytes.len(), at));
            }
        }
        folded
    }

    fn original(&self, position: usize) -> usize {
        let (folded, original) =
            self.anchors[self.anchors.partition_point(|(folded, _)| *folded <= position) - 1];
        original + (position - folded)
    }
}

/// The ASCII stand-in for the character that `bytes` starts with, and that character's length.
fn plain_form(bytes: &[u8]) -> Option<(u8, usize)> {
    let character = bytes[..bytes.len().min(3)].utf8_chunks().next()?.valid().chars().next()?;
    let plain = match character {
        '\u{2018}'..='\u{201b}' => b'\'',
        '\u{201c}'..='\u{201f}' => b'"',
        '\u{2010}'..='\u{2015}' | '\u{2212}' => b'-',
        '\u{a0}' | '\u{2002}'..='\u{200a}' | '\u{202f}' | '\u{3000}' => b' ',
        _ => return None,
    };
    Some((plain, character.len_utf8()))
}

/// The places of `old`, and whether another one overlaps the first.
fn locate(content: &[u8], old: &str, fold: Fold) -> (Vec<Range<usize>>, bool) {
    let search = |haystack: &[u8], needle: &[u8], original: &dyn Fn(usize) -> usize| {
        let starts: Vec<_> = memmem::find_iter(haystack, needle).collect();
        let overlaps =
            matches!(starts[..], [only] if memmem::find(&haystack[only + 1..], needle).is_some());
        (
            starts
                .into_iter()
                .map(|start| original(start)..original(start + needle.len()))
                .collect(),
            overlaps,
        )
    };
    let needle = Folded::new(old.as_bytes(), fold).bytes;
    if fold == Fold::LineEndings && memchr::memchr(b'\r', content).is_none() {
        return search(content, &needle, &|position| position);
    }
    let folded = Folded::new(content, fold);
    search(&folded.bytes, &needle, &|position| folded.original(position))
}

/// Why a replacement was not made.
#[derive(Debug)]
pub enum Miss {
    NotFound,
    /// The reason is for the model.
    Refused(String),
}

/// The content after the replacement, and the number of places changed.
pub fn replace(content: &[u8], old: &str, new: &str, all: bool) -> Result<(Vec<u8>, usize), Miss> {
    let refuse = |why: &str| Err(Miss::Refused(why.into()));
    if old.is_empty() && content.is_empty() {
        return Ok((new.into(), 1));
    } else if old.is_empty() {
        return refuse(
            "old_text is empty. Quote the text to replace, or use write for a whole file.",
        );
    }
    let is_utf8 = str::from_utf8(content).is_ok();
    let is_ascii = old.is_ascii() && new.is_ascii();
    if !is_utf8 && !is_ascii {
        return refuse(
            "the file is not UTF-8, and qi does not guess its encoding, so old_text and new_text \
             must be ASCII. For other letters use a command such as iconv.",
        );
    }
    // With no word to hold on to, a loose `—` would be every hyphen in the file, and a line of
    // blanks every line end.
    let loose = (is_utf8 && old.contains(char::is_alphanumeric)).then_some(Fold::Typography);
    let mut attempts =
        [Fold::LineEndings].into_iter().chain(loose).map(|fold| locate(content, old, fold));
    let Some((places, overlaps)) = attempts.find(|(places, _)| !places.is_empty()) else {
        return Err(Miss::NotFound);
    };
    // In Shift-JIS, GBK and Big5, the second byte of a character can look like an ASCII letter or
    // digit.
    let may_split_character = |place: &Range<usize>| {
        let follows_high_byte = content[..place.start].last().is_some_and(|byte| !byte.is_ascii());
        follows_high_byte && matches!(content[place.start], b'0'..=b'9' | b'@'..=b'~')
    };
    if !is_utf8 && places.iter().any(may_split_character) {
        return refuse(
            "the file is not UTF-8, and a match may start inside a character. Quote from another \
             place.",
        );
    }
    if !all && (places.len() > 1 || overlaps) {
        let line = |place: &Range<usize>| {
            (memchr::memchr_iter(b'\n', &content[..place.start]).count() + 1).to_string()
        };
        let lines: Vec<_> = places.iter().take(8).map(line).collect();
        let count = places.len().max(2);
        return refuse(&format!(
            "old_text matches {count} places (lines {}). Quote more around the one you mean, or \
             set replace_all.",
            lines.join(", ")
        ));
    }
    let removed: usize = places.iter().map(Range::len).sum();
    let size = (content.len() - removed).saturating_add(places.len().saturating_mul(new.len()));
    if size > content.len().max(FILE_LIMIT as usize) {
        return refuse(&format!("the result would be over the limit of {} MiB.", FILE_LIMIT >> 20));
    }
    let with_lf = new.replace("\r\n", "\n");
    let with_crlf = with_lf.replace('\n', "\r\n");
    let old_with_lf = old.replace("\r\n", "\n");
    let old_with_crlf = old_with_lf.replace('\n', "\r\n");
    let mut output = Vec::with_capacity(content.len() + new.len());
    let mut copied = 0;
    let mut line_end = memchr::memchr(b'\n', content);
    for place in &places {
        // The new text takes the ending of the line where it starts, or of the line before if that
        // is the last.
        if line_end.is_some_and(|end| end < place.start) {
            let next =
                memchr::memchr(b'\n', &content[place.start..]).map(|offset| place.start + offset);
            line_end =
                next.or_else(|| memchr::memrchr(b'\n', content).map(|last| last + content.len()));
        }
        let crlf = line_end.is_some_and(|end| content[..end % content.len()].ends_with(b"\r"));
        output.extend_from_slice(&content[copied..place.start]);
        let matched = String::from_utf8_lossy(&content[place.clone()]);
        if matched == if crlf { &*old_with_crlf } else { &old_with_lf } {
            output.extend_from_slice(if crlf { &with_crlf } else { &with_lf }.as_bytes());
        } else {
            output.extend(
                keep_quoted(&matched, &old_with_lf, &with_lf, if crlf { "\r\n" } else { "\n" })
                    .bytes(),
            );
        }
        copied = place.end;
    }
    output.extend_from_slice(&content[copied..]);
    Ok((output, places.len()))
}

/// The new text for a place that differs from `old` in its line endings or typography. What the
/// edit only quoted stays as the file has it. `matched` has as many lines as `old`.
fn keep_quoted(matched: &str, old: &str, new: &str, usual_ending: &str) -> String {
    let in_file: Vec<_> = matched.split_inclusive('\n').map(split_ending).collect();
    let old_lines: Vec<_> = old.split_terminator('\n').collect();
    let new_lines: Vec<_> = new.split_terminator('\n').collect();
    let mut text = String::new();
    for (at, counterpart) in diff::counterparts(&old_lines, &new_lines).into_iter().enumerate() {
        let (words, ending) = in_file.get(counterpart.line).copied().unwrap_or_default();
        if counterpart.is_added {
            text += new_lines[at];
        } else {
            text += &keep_ends(words, old_lines[counterpart.line], new_lines[at]);
        }
        if at + 1 < new_lines.len() || new.ends_with('\n') {
            text += if ending.is_empty() { usual_ending } else { ending };
        }
    }
    text
}

/// `new`, with the start and the end that it shares with `old` taken from the file's own line.
fn keep_ends(in_file: &str, old: &str, new: &str) -> String {
    if old == new {
        return in_file.into();
    }
    // Blanks at the end aside, the file's line has one character for each of the old line's.
    let letters = |line: &str| Vec::from_iter(line.trim_end_matches([' ', '\t']).chars());
    let own = letters(in_file);
    let old = letters(old);
    let new = Vec::from_iter(new.chars());
    if own.len() != old.len() {
        return String::from_iter(new);
    }
    let start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let end = old[start..]
        .iter()
        .rev()
        .zip(new[start..].iter().rev())
        .take_while(|(a, b)| a == b)
        .count();
    own[..start].iter().chain(&new[start..new.len() - end]).chain(&own[own.len() - end..]).collect()
}

/// Shows the lines most like `old`, so that the model can correct its quotation without reading the
/// file again.
pub fn nearest(content: &str, old: &str) -> String {
    const SEARCHED_LINES: usize = 50_000;
    const COMPARED_LINES: usize = 40;
    let lines: Vec<_> = content.lines().take(SEARCHED_LINES).collect();
    let wanted: Vec<_> = old.trim_matches(['\n', '\r']).lines().take(COMPARED_LINES).collect();
    let likeness = |a: &str, b: &str| {
        strsim::sorensen_dice(text::head(a.trim(), 200), text::head(b.trim(), 200))
    };
    let Some((offset, longest)) =
        wanted.iter().enumerate().max_by_key(|(_, line)| line.trim().len())
    else {
        return String::new();
    };
    let mut starts: Vec<_> = (0usize..)
        .zip(&lines)
        .map(|(at, line)| (likeness(line, longest), at.saturating_sub(offset)))
        .collect();
    starts.sort_by(|a, b| b.0.total_cmp(&a.0));
    let score =
        |start: usize| lines[start..].iter().zip(&wanted).map(|(a, b)| likeness(a, b)).sum::<f64>();
    let best = starts
        .iter()
        .take(50)
        .rev()
        .map(|(_, start)| (score(*start), *start))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match best.filter(|(score, _)| score / wanted.len() as f64 > 0.3) {
        Some((_, start)) => {
            let shown = lines[start..lines.len().min(start + wanted.len())].join("\n");
            format!(
                " The nearest match starts at line {}:\n{}",
                start + 1,
                text::shorten(&shown, 4000)
            )
        }
        None => " Nothing in the file is close; read it again.".into(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Miss, replace};

    fn seeded() -> ProptestConfig {
        ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        }
    }

    #[test]
    fn a_replacement_that_would_fill_the_memory_is_refused() {
        let refusal = replace(&[b'a'; 100_000], "a", &"b".repeat(1_000_000), true).unwrap_err();
        assert!(matches!(&refusal, Miss::Refused(why) if why.contains("64 MiB")), "{refusal:?}");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn only_the_matched_bytes_change(before in "[a “”—\u{a0}\t\r\n]{0,30}", after in "[a “”—\u{a0}\t\r\n]{0,30}") {
            let content = format!("{before}X“q”Y{after}");
            let (changed, _) = replace(content.as_bytes(), "X\"q\"Y", "Z", false).unwrap();
            prop_assert_eq!(changed, format!("{before}Z{after}").into_bytes());
        }

        #[test]
        fn a_crlf_file_is_edited_like_its_lf_twin(content in "[ab\n]{0,20}\n[ab\n]{0,20}", old in "[ab\n]{1,4}", new in "[cd\n]{0,5}") {
            let crlf = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap().replace('\n', "\r\n").into_bytes();
            let expected = replace(content.as_bytes(), &old, &new, true).ok().map(|(bytes, _)| crlf(bytes));
            let actual = replace(&crlf(content.into_bytes()), &old, &new, true).ok().map(|(bytes, _)| bytes);
            prop_assert_eq!(actual, expected);
        }

        #[test]
        fn text_with_no_word_matches_only_as_it_stands(content in "[a '’—\u{a0}\t\n-]{0,30}", old in "[ '’—\u{a0}\t\n-]{1,3}") {
            let expected = content.contains(&old).then(|| content.replace(&old, "Z").into_bytes());
            prop_assert_eq!(replace(content.as_bytes(), &old, "Z", true).ok().map(|(bytes, _)| bytes), expected);
        }

        #[test]
        fn a_quotation_with_its_typography_flattened_finds_its_place(middle in "[a “”—\u{a0}é\t\n]{0,20}", crlf: bool) {
            let content = format!("“before” \nX{middle}Y — after").replace('\n', if crlf { "\r\n" } else { "\n" });
            let old = format!("X{middle}Y").replace(['“', '”'], "\"").replace('—', "-").replace(" \n", "\n");
            let (changed, _) = replace(content.as_bytes(), &old, "Z", false).unwrap();
            prop_assert_eq!(String::from_utf8(changed).unwrap().replace('\r', ""), "“before” \nZ — after");
        }

        #[test]
        fn any_bytes_give_a_result_or_a_reason(content: Vec<u8>, old in "\\PC{0,3}", all: bool) {
            match replace(&content, &old, "x", all) {
                Ok((_, places)) => prop_assert!(places == 1 || all),
                Err(Miss::Refused(why)) => prop_assert!(why.starts_with("old_text") || why.contains("not UTF-8")),
                Err(Miss::NotFound) => prop_assert!(memchr::memmem::find(&content, old.as_bytes()).is_none()),
            }
        }
    }
}
