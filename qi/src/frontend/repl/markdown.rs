//! Light styling for Markdown that is still arriving.
//!
//! Nothing is ever redrawn, which keeps a slow link fast: text is held only until its style is
//! known.

/// A marker with no partner this near is ordinary text.
const SPAN_LIMIT: usize = 160;

const BOLD: (&str, &str) = ("\x1b[1m", "\x1b[22m");
const CODE: (&str, &str) = ("\x1b[36m", "\x1b[39m");
const FAINT: &str = "\x1b[2m";
const PLAIN: &str = "\x1b[m";

#[derive(Default)]
pub struct Styler {
    held: String,
    /// What kind of line is under way; `None` at the start of one.
    line: Option<LineKind>,
    in_fence: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum LineKind {
    Prose,
    Code,
    /// Styled as a whole.
    Marked,
}

impl Styler {
    pub fn push(&mut self, piece: &str) -> String {
        self.held.push_str(piece);
        self.drain(false)
    }

    pub fn finish(&mut self) -> String {
        let mut output = self.drain(true);
        if std::mem::take(self).line == Some(LineKind::Marked) {
            output += PLAIN;
        }
        output
    }

    fn drain(&mut self, last: bool) -> String {
        let held = std::mem::take(&mut self.held);
        let mut rest = held.as_str();
        let mut output = String::new();
        while !rest.is_empty() {
            let (line, is_whole) =
                rest.split_once('\n').map_or((rest, last), |(line, _)| (line, true));
            let Some((kind, skipped)) = self
                .line
                .map(|kind| (kind, 0))
                .or_else(|| self.open_line(line, is_whole, &mut output))
            else {
                break;
            };
            self.line = Some(kind);
            let used = skipped
                + if kind == LineKind::Prose {
                    spans(&line[skipped..], is_whole, &mut output)
                } else {
                    copy(&line[skipped..], &mut output)
                };
            rest = &rest[used..];
            let Some(after) = rest.strip_prefix('\n') else { break };
            output.extend([if kind == LineKind::Marked { PLAIN } else { "" }, "\n"]);
            rest = after;
            self.line = None;
        }
        self.held = rest.to_owned();
        output
    }

    /// Decides a line's kind from its start, and how many bytes of marker to drop. `None` until
    /// there is enough.
    fn open_line(
        &mut self,
        line: &str,
        is_whole: bool,
        output: &mut String,
    ) -> Option<(LineKind, usize)> {
        let start = line.trim_start_matches(' ');
        let hashes = start.len() - start.trim_start_matches('#').len();
        if !is_whole
            && line.len() < SPAN_LIMIT
            && (["```", "~~~"].iter().any(|fence| fence.starts_with(start))
                || hashes == start.len())
        {
            return None;
        }
        Some(if start.starts_with("```") || start.starts_with("~~~") {
            self.in_fence = !self.in_fence;
            output.push_str(FAINT);
            (LineKind::Marked, 0)
        } else if self.in_fence {
            (LineKind::Code, 0)
        } else if (1..=6).contains(&hashes) && start[hashes..].starts_with(' ') {
            output.push_str(BOLD.0);
            (LineKind::Marked, line.len() - start.len() + hashes + 1)
        } else {
            (LineKind::Prose, 0)
        })
    }
}

fn copy(text: &str, output: &mut String) -> usize {
    output.push_str(text);
    text.len()
}

/// Styles `code` and **bold** in part of a line, and returns how many bytes are dealt with.
fn spans(line: &str, is_whole: bool, output: &mut String) -> usize {
    let mut rest = line;
    while let Some(at) = rest.find(['`', '*']) {
        rest = &rest[copy(&rest[..at], output)..];
        let (marker, style) = if rest.starts_with('`') { ("`", CODE) } else { ("**", BOLD) };
        let inner = rest.strip_prefix(marker).filter(|inner| !inner.starts_with(' '));
        let closed = inner
            .and_then(|inner| crate::base::text::head(inner, SPAN_LIMIT).split_once(marker))
            .map(|(content, _)| content);
        match closed {
            Some(content) if !content.is_empty() && !content.ends_with(' ') => {
                output.push_str(style.0);
                if marker == "**" {
                    spans(content, true, output)
                } else {
                    copy(content, output)
                };
                output.push_str(style.1);
                rest = &rest[content.len() + 2 * marker.len()..];
            }
            None if !is_whole
                && (rest == "*" || inner.is_some_and(|inner| inner.len() < SPAN_LIMIT)) =>
            {
                return line.len() - rest.len();
            }
            _ => rest = &rest[copy(&rest[..1], output)..],
        }
    }
    copy(rest, output);
    line.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Styler;

    fn style(pieces: impl IntoIterator<Item = String>) -> String {
        let mut styler = Styler::default();
        pieces.into_iter().map(|piece| styler.push(&piece)).collect::<String>() + &styler.finish()
    }

    #[test]
    fn markers_go_only_where_they_have_a_partner() {
        let styled =
            style(["## Plan\n**Run** `ls` with 2**3 and a*b\n```py\nf(**x, **y)\n```".into()]);
        assert_eq!(
            styled,
            "\x1b[1mPlan\x1b[m\n\x1b[1mRun\x1b[22m \x1b[36mls\x1b[39m with 2**3 and \
             a*b\n\x1b[2m```py\x1b[m\nf(**x, **y)\n\x1b[2m```\x1b[m"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_pieces_do_not_matter(source in "(```|\\*\\*|[a界 #`*\n]){0,60}") {
            prop_assert_eq!(style(source.chars().map(String::from)), style([source]));
        }
    }
}
