//! `grep`: lines by regular expression, on ripgrep's libraries.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, anyhow, ensure};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{
    BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkFinish, SinkMatch,
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::read::SNIFF;
use super::walk::{Pattern, walk};
use super::{Context, Intent, Kind, Tool, args, fill, spec};
use crate::base::{files, text};
use crate::config::Secrets;
use crate::message::{Args, Outcome, ToolSpec};

const DEFAULT_MATCHES: usize = 100;
const MATCH_LIMIT: usize = 5000;
const CONTEXT_LIMIT: usize = 50;
const LINE_LIMIT: usize = 400;
/// A file with a longer line is passed over rather than held in memory.
const LONGEST_LINE: usize = 16 << 20;

pub struct Grep(ToolSpec);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    ignore_case: bool,
    literal: bool,
    context: usize,
    max_count: usize,
}

impl Grep {
    pub fn new() -> Self {
        let properties = json!({
            "pattern": {"type": "string"},
            "path": {"type": "string", "description": "File or directory"},
            "glob": {"type": "string", "description": "Only files that match, e.g. *.py"},
            "ignore_case": {"type": "boolean"},
            "literal": {"type": "boolean"},
            "context": {"type": "integer", "description": "Lines around each match"},
            "max_count": {"type": "integer", "description": "Default 100"},
        });
        let description = "Search file contents with a regular expression. Returns \
                           path:line:text. Honours .gitignore.";
        Self(ToolSpec { parallel: true, ..spec("grep", description, &["pattern"], properties) })
    }
}

struct Line {
    number: u64,
    is_match: bool,
    text: String,
}

/// The lines found in one file.
#[derive(Default)]
struct Hits {
    lines: Vec<Line>,
    amount: Amount,
    /// Where the search met a NUL byte, and stopped.
    binary_from: Option<u64>,
    is_not_utf8: bool,
}

/// How much has been found, or how much is enough.
#[derive(Clone, Copy, Default)]
struct Amount {
    matches: usize,
    bytes: usize,
}

impl Amount {
    fn reaches(self, enough: Self) -> bool {
        self.matches >= enough.matches || self.bytes >= enough.bytes
    }
}

/// The search of one file.
struct Search<'a> {
    hits: Hits,
    matcher: &'a RegexMatcher,
    secrets: &'a Secrets,
    path: &'a Path,
    enough: Amount,
}

impl Search<'_> {
    fn add(&mut self, number: Option<u64>, is_match: bool, line: &[u8]) -> io::Result<bool> {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if self.hits.lines.is_empty() {
            self.secrets.learn_path(self.path);
        }
        self.hits.is_not_utf8 |= str::from_utf8(line).is_err();
        let line = &*self.secrets.hide_bytes(line);
        // Of a long line, the part worth showing is the one with the match.
        let found =
            (is_match && line.len() > LINE_LIMIT).then(|| self.matcher.find(line).ok()?).flatten();
        let start = found
            .filter(|at| at.end() > LINE_LIMIT)
            .map_or(0, |at| at.start().saturating_sub(LINE_LIMIT / 4));
        let end = line.len().min(start + LINE_LIMIT);
        let mut text = String::from_utf8_lossy(&line[start..end]).into_owned();
        if start > 0 {
            text = format!("[line cut] {}", text.trim_start_matches('\u{fffd}'));
        }
        if end < line.len() {
            text = format!("{} [line cut]", text.trim_end_matches('\u{fffd}'));
        }
        let Hits { lines, amount, .. } = &mut self.hits;
        amount.matches += usize::from(is_match);
        // The two are for the least that the line's place and ending take.
        amount.bytes += text.len() + 2;
        lines.push(Line { number: number.unwrap_or(0), is_match, text });
        Ok(amount.matches == 0 || !amount.reaches(self.enough))
    }
}

impl Sink for Search<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        self.add(found.line_number(), true, found.bytes())
    }

    fn context(&mut self, _: &Searcher, near: &SinkContext<'_>) -> io::Result<bool> {
        self.add(near.line_number(), false, near.bytes())
    }

    fn finish(&mut self, _: &Searcher, finish: &SinkFinish) -> io::Result<()> {
        self.hits.binary_from = finish.binary_byte_offset();
        Ok(())
    }
}

/// The first matches in path order, whichever thread finds them first.
struct Earliest {
    files: BTreeMap<OsString, Hits>,
    amount: Amount,
    enough: Amount,
    unsearched: Vec<String>,
    not_utf8: Vec<String>,
}

impl Earliest {
    fn has_use_for(&self, path: &std::ffi::OsStr) -> bool {
        !self.amount.reaches(self.enough)
            || self.files.last_key_value().is_some_and(|(last, _)| path < last.as_os_str())
    }

    fn add(&mut self, path: OsString, hits: Hits) {
        self.amount.matches += hits.amount.matches;
        self.amount.bytes += hits.amount.bytes;
        self.files.insert(path, hits);
        while let Some(last) = self.files.last_entry() {
            let own = last.get().amount;
            let rest = Amount {
                matches: self.amount.matches - own.matches,
                bytes: self.amount.bytes - own.bytes,
            };
            if !rest.reaches(self.enough) {
                break;
            }
            self.amount = rest;
            last.remove();
        }
    }
}

impl Tool for Grep {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn kind(&self) -> Kind {
        Kind::Read
    }

    fn accepts_masks(&self) -> bool {
        true
    }

    /// Other agents ask for what this tool does anyway.
    fn prepare(&self, args: &mut Args) -> Result<()> {
        args.retain(|name, value| {
            !matches!(name.as_str(), "-n" | "line_numbers" | "recursive") || *value != true
        });
        args.retain(|name, value| name != "output_mode" || *value != "content");
        if let Some(is_sensitive) = args.get("case_sensitive").and_then(|value| value.as_bool()) {
            args.shift_remove("case_sensitive");
            args.insert("case_insensitive".into(), (!is_sensitive).into());
        }
        Ok(())
    }

    fn run(&self, args: &Args, context: &Context<'_>) -> Result<Outcome> {
        let input: Input = args::parse(args)?;
        let workspace = context.workspace;
        let root = workspace.resolve(input.path.as_deref().unwrap_or("."), Intent::Read)?;
        if !root.is_dir() {
            files::open_regular(&root).map_err(|error| workspace.explain(&root, &error))?;
        }
        let mut builder = RegexMatcherBuilder::new();
        builder
            .case_insensitive(input.ignore_case)
            .fixed_strings(input.literal)
            .multi_line(true)
            .crlf(true);
        let matcher = builder.line_terminator(Some(b'\n')).build(&input.pattern);
        let matcher = matcher.map_err(|error| {
            anyhow!("{error}\nEscape special characters, or set literal to true.")
        })?;
        let glob = input
            .glob
            .as_deref()
            .filter(|glob| !glob.is_empty())
            .map(|glob| Pattern::new(glob, false))
            .transpose()?;
        ensure!(input.max_count <= MATCH_LIMIT, "`max_count` must be at most {MATCH_LIMIT}");
        ensure!(input.context <= CONTEXT_LIMIT, "`context` must be at most {CONTEXT_LIMIT}");
        let limit = if input.max_count == 0 { DEFAULT_MATCHES } else { input.max_count };
        let around = input.context;
        let is_ascii = input.pattern.is_ascii();
        // Finding a little more than can be shown tells whether the result is whole.
        let enough = Amount { matches: limit + 1, bytes: context.limit + 1 };
        let earliest = Earliest {
            files: BTreeMap::new(),
            amount: Amount::default(),
            enough,
            unsearched: Vec::new(),
            not_utf8: Vec::new(),
        };
        let earliest = Mutex::new(earliest);
        let root_is_binary = AtomicBool::new(false);
        let is_forbidden = &workspace.policy.search_filter(&root);
        walk(&root, context.abort, || {
            let mut builder = SearcherBuilder::new();
            builder.before_context(around).after_context(around);
            let mut searcher = builder.heap_limit(Some(LONGEST_LINE)).build();
            let matcher = matcher.clone();
            let earliest = &earliest;
            let glob = &glob;
            let root = &root;
            let root_is_binary = &root_is_binary;
            move |entry: ignore::DirEntry| {
                let path = entry.path();
                if !entry.file_type().is_some_and(|kind| kind.is_file())
                    || glob
                        .as_ref()
                        .is_some_and(|glob| !glob.matches(&entry, [root, workspace.cwd()]))
                    || workspace.is_secret(path)
                    || is_forbidden(path)
                    || !earliest.lock().has_use_for(path.as_os_str())
                {
                    return;
                }
                let mut search_with = |detection: BinaryDetection| {
                    let secrets = &workspace.secrets;
                    let mut search =
                        Search { hits: Hits::default(), matcher: &matcher, secrets, path, enough };
                    searcher.set_binary_detection(detection);
                    if searcher.search_path(&matcher, path, &mut search).is_err() {
                        earliest.lock().unsearched.push(workspace.name(path));
                    }
                    search.hits
                };
                let mut hits = search_with(BinaryDetection::quit(0));
                // A file that starts as text is text to `read`, so a stray NUL must not hide the
                // rest of it.
                if hits.binary_from.is_some_and(|offset| offset >= SNIFF) {
                    hits = search_with(BinaryDetection::none());
                }
                if hits.is_not_utf8
                    || (!is_ascii && hits.binary_from.is_none() && !is_unicode(path))
                {
                    earliest.lock().not_utf8.push(workspace.name(path));
                }
                if hits.amount.matches > 0 {
                    earliest.lock().add(entry.into_path().into(), hits);
                } else if hits.binary_from.is_some() && entry.depth() == 0 {
                    root_is_binary.store(true, Ordering::Relaxed);
                }
            }
        });
        if context.abort.is_cancelled() {
            return Ok(Outcome::interrupted());
        }
        ensure!(
            !root_is_binary.into_inner(),
            "{} is a binary file; search it with a command",
            workspace.name(&root)
        );
        Ok(Outcome::ok(report(earliest.into_inner(), limit, around as u64, context)))
    }
}

/// Whether a file starts as UTF-8 or marked UTF-16. In any other, a pattern's letters beyond ASCII
/// cannot match.
fn is_unicode(path: &Path) -> bool {
    let mut start = Vec::new();
    let read =
        std::fs::File::open(path).and_then(|file| file.take(1 << 20).read_to_end(&mut start));
    read.is_err()
        || encoding_rs::Encoding::for_bom(&start).is_some()
        || text::is_utf8_when_whole(&start)
}

fn report(mut found: Earliest, limit: usize, around: u64, context: &Context<'_>) -> String {
    let mut lines = Vec::new();
    let mut matches = 0;
    for (path, hits) in &found.files {
        let name = context.workspace.name(path.as_ref());
        let mut shown_until = 0;
        for Line { number, is_match, text } in &hits.lines {
            matches += usize::from(*is_match);
            if *is_match {
                shown_until = number + around;
            }
            // The lines that lead up to a match which is left out go with it.
            if matches < limit || (matches == limit && *number <= shown_until) {
                let mark = if *is_match { ':' } else { '-' };
                lines.push(format!("{name}{mark}{number}{mark}{text}"));
            }
        }
    }
    let total = lines.len();
    let (mut text, shown) = fill(lines, context.limit);
    if total == 0 {
        text += "No matches.";
    } else if shown < total || found.amount.reaches(found.enough) {
        let can_ask_for_more = shown == total && limit < MATCH_LIMIT;
        text += &format!(
            "[More matches were left out. Narrow the search{}.]",
            if can_ask_for_more { ", or raise max_count" } else { "" }
        );
    }
    found.unsearched.sort();
    if let Some(first) = found.unsearched.first() {
        text += &format!(
            "\n[{} could not be searched, such as {first}.]",
            text::count(found.unsearched.len(), "file")
        );
    }
    if let Some(first) = found.not_utf8.iter().min() {
        let files = text::count(found.not_utf8.len(), "file");
        text += &format!(
            "\n[Not UTF-8: {files}, such as {first}. Only ASCII can be found or shown there.]"
        );
    }
    text
}
