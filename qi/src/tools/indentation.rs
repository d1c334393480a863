//! Forgiving an edit that quotes whole lines with the wrong indentation, such as spaces for tabs.
//!
//! The slip must be the same on every line. The new text is then indented as the file is.

use std::collections::BTreeMap;

fn indent_of(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// `old` and `new` as they would be written in the file's own indentation, if exactly one place
/// fits.
pub fn reindent(content: &str, old: &str, new: &str) -> Option<(String, String)> {
    let quoted: Vec<_> = old.lines().collect();
    if !old.contains(char::is_alphanumeric) {
        return None;
    }
    let lines: Vec<_> = content.lines().collect();
    let is_alike = |window: &&[&str]| {
        window.iter().zip(&quoted).all(|(own, quoted)| own.trim() == quoted.trim())
    };
    let mut places = lines.windows(quoted.len()).filter(is_alike);
    let found = places.next().filter(|_| places.next().is_none())?;

    let mut pairs: Vec<_> = quoted
        .iter()
        .zip(found)
        .filter(|(quoted, _)| !quoted.trim().is_empty())
        .map(|(quoted, own)| (indent_of(quoted), indent_of(own)))
        .collect();
    // A quotation often starts at the first word of its line.
    let first_own = pairs[0].1;
    let mut starts_at_word = false;
    let shift = Shift::fitting(&pairs, content).or_else(|| {
        starts_at_word = pairs.remove(0).0.is_empty();
        Shift::fitting(&pairs, content).filter(|_| starts_at_word)
    })?;
    let mut reindented = String::new();
    for (at, line) in new.split_inclusive('\n').enumerate() {
        let indent = indent_of(line);
        if at == 0 && starts_at_word {
            reindented += first_own;
            reindented += line;
        } else if line.trim().is_empty() {
            reindented += line;
        } else {
            reindented += &shift.apply(indent)?;
            reindented += &line[indent.len()..];
        }
    }
    let ending = if old.ends_with('\n') { "\n" } else { "" };
    Some((found.join("\n") + ending, reindented))
}

/// How the quoted indentation turns into the file's.
struct Shift<'a> {
    /// The least width that was quoted, and the file's indentation there.
    least: usize,
    base: &'a str,
    /// One level as it is quoted, in characters, and as the file writes it.
    quoted_level: usize,
    own_level: String,
}

impl<'a> Shift<'a> {
    fn fitting(pairs: &[(&str, &'a str)], content: &str) -> Option<Self> {
        let known: BTreeMap<_, _> =
            pairs.iter().map(|(quoted, own)| (quoted.len(), *own)).collect();
        let (&least, &base) = known.first_key_value()?;
        let quotes_tabs = pairs.iter().any(|(quoted, _)| quoted.contains('\t'));
        let has_tabs = base.contains('\t') || (base.is_empty() && content.contains("\n\t"));
        let (quoted_level, own_level) = match known.iter().nth(1) {
            Some((width, own)) => {
                let step = own.strip_prefix(base).filter(|step| !step.is_empty())?;
                let levels = gcd(width - least, step.len());
                ((width - least) / levels, step[..step.len() / levels].to_owned())
            }
            None if has_tabs == quotes_tabs => (1, if has_tabs { "\t" } else { " " }.into()),
            None if has_tabs && least > 0 && !base.is_empty() => {
                ((least / base.len()).max(1), "\t".into())
            }
            None if has_tabs => (4, "\t".into()),
            None => (1, " ".repeat(base.len() / least.max(1))),
        };
        let shift = Self { least, base, quoted_level, own_level };
        let is_consistent =
            pairs.iter().all(|(quoted, own)| shift.apply(quoted).as_deref() == Some(own));
        is_consistent.then_some(shift)
    }

    fn apply(&self, quoted: &str) -> Option<String> {
        let Self { least, base, .. } = *self;
        let distance = quoted.len().abs_diff(least);
        let levels = self.own_level.repeat(distance / self.quoted_level);
        let alignment = distance % self.quoted_level;
        if quoted.len() >= least {
            Some(format!("{base}{levels}{}", " ".repeat(alignment)))
        } else {
            base.strip_suffix(&levels).filter(|_| alignment == 0).map(str::to_owned)
        }
    }
}

fn gcd(one: usize, other: usize) -> usize {
    if other == 0 { one } else { gcd(other, one % other) }
}
