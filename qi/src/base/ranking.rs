//! Filtering and ordering a list by what was typed.

use grep_matcher::Matcher;

/// The indices of the texts that fit `query`, best first. Each word must occur, if only as
/// scattered letters; a `"phrase"` must occur whole, and `re:` starts a regular expression.
pub fn rank<T: AsRef<str>>(query: &str, texts: impl IntoIterator<Item = T>) -> Vec<usize> {
    let texts = texts.into_iter().enumerate();
    if let Some(pattern) = query.strip_prefix("re:") {
        let Ok(matcher) =
            grep_regex::RegexMatcherBuilder::new().case_insensitive(true).build(pattern)
        else {
            return Vec::new();
        };
        return texts
            .filter(|(_, text)| matcher.is_match(text.as_ref().as_bytes()).unwrap_or(false))
            .map(|(at, _)| at)
            .collect();
    }
    let query = query.to_lowercase();
    let parts = query.split('"').zip([false, true].into_iter().cycle());
    let terms: Vec<_> = parts
        .flat_map(|(part, quoted)| {
            if quoted {
                vec![(part, true)]
            } else {
                part.split_whitespace().map(|word| (word, false)).collect()
            }
        })
        .collect();
    let score = |text: &str| {
        terms.iter().map(|(term, whole)| distance(term, text, *whole)).sum::<Option<usize>>()
    };
    let mut scored: Vec<_> =
        texts.filter_map(|(at, text)| Some((score(&text.as_ref().to_lowercase())?, at))).collect();
    scored.sort_unstable();
    scored.into_iter().map(|(_, at)| at).collect()
}

/// A lower distance is better. The order is the whole name, at the start, at the start of a word,
/// anywhere, and last as scattered letters.
fn distance(term: &str, text: &str, whole: bool) -> Option<usize> {
    if let Some(rest) = text.strip_prefix(term) {
        return Some(usize::from(rest.starts_with(|next: char| !next.is_whitespace())));
    }
    if let Some(at) = text.rfind(term) {
        let in_last_part = usize::from(text[at + term.len()..].trim_end_matches('/').contains('/'));
        return Some(
            2 + 2 * in_last_part + usize::from(text[..at].ends_with(char::is_alphanumeric)),
        );
    }
    if whole {
        return None;
    }
    let mut letters = text.char_indices();
    let places =
        term.chars().map(|wanted| letters.find(|(_, letter)| *letter == wanted).map(|(at, _)| at));
    let places: Vec<_> = places.collect::<Option<_>>()?;
    Some(10 + places.last()? - places.first()?)
}
