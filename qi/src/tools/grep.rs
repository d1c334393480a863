//! `grep`: lines by regular expression, on ripgrep's libraries.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;

use anyhow::{Result, anyhow};
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::walk::{Pattern, walk};
use super::{Context, Intent, Tool, args, fill, spec};
use crate::base::text;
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
        let description = "Search file contents with a regular expression. Returns path:line:text. Honours .gitignore.";
        Self(ToolSpec { parallel: true, ..spec("grep", description, &["pattern"], properties) })
    }
}

struct Line {
    number: u64,
    is_match: bool,
    text: String,
}

/// The lines found in one file.
struct Hits {
    lines: Vec<Line>,
    matches: usize,
    wanted: usize,
}

impl Hits {
    fn add(&mut self, number: Option<u64>, is_match: bool, bytes: &[u8]) -> io::Result<bool> {
        let start = String::from_utf8_lossy(&bytes[..bytes.len().min(LINE_LIMIT + 8)]);
        let whole = start.trim_end_matches(['\r', '\n']);
        let text = text::head(whole, LINE_LIMIT).to_owned() + if whole.len() > LINE_LIMIT { " [line cut]" } else { "" };
        self.lines.push(Line { number: number.unwrap_or(0), is_match, text });
        self.matches += usize::from(is_match);
        Ok(self.matches < self.wanted)
    }
}

impl Sink for Hits {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        self.add(found.line_number(), true, found.bytes())
    }

    fn context(&mut self, _: &Searcher, near: &SinkContext<'_>) -> io::Result<bool> {
        self.add(near.line_number(), false, near.bytes())
    }
}

/// The first matches in path order, whichever thread finds them first.
struct Earliest {
    files: BTreeMap<OsString, Hits>,
    matches: usize,
    wanted: usize,
    unsearched: Vec<String>,
}

impl Earliest {
    fn has_use_for(&self, path: &std::ffi::OsStr) -> bool {
        self.matches < self.wanted || self.files.last_key_value().is_some_and(|(last, _)| path < last.as_os_str())
    }

    fn add(&mut self, path: OsString, hits: Hits) {
        self.matches += hits.matches;
        self.files.insert(path, hits);
        while let Some(last) = self.files.last_entry().filter(|last| self.matches - last.get().matches >= self.wanted) {
            self.matches -= last.remove().matches;
        }
    }
}

impl Tool for Grep {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn run(&self, args: &Args, context: &Context<'_>) -> Result<Outcome> {
        let input: Input = args::parse(args)?;
        let workspace = context.workspace;
        let root = workspace.resolve(input.path.as_deref().unwrap_or("."), Intent::Read)?;
        root.metadata().map_err(|error| workspace.explain(&root, &error))?;
        let mut builder = RegexMatcherBuilder::new();
        builder.case_insensitive(input.ignore_case).fixed_strings(input.literal).multi_line(true).crlf(true);
        let matcher = builder.line_terminator(Some(b'\n')).build(&input.pattern);
        let matcher =
            matcher.map_err(|error| anyhow!("{error}\nEscape special characters, or set literal to true."))?;
        let glob =
            input.glob.as_deref().filter(|glob| !glob.is_empty()).map(|glob| Pattern::new(glob, false)).transpose()?;
        let limit = if input.max_count == 0 { DEFAULT_MATCHES } else { input.max_count.min(MATCH_LIMIT) };
        let around = input.context.min(CONTEXT_LIMIT);
        // One match more than the limit shows whether the result is whole.
        let wanted = limit + 1;
        let earliest = Mutex::new(Earliest { files: BTreeMap::new(), matches: 0, wanted, unsearched: Vec::new() });
        walk(&root, context.abort, || {
            let mut builder = SearcherBuilder::new();
            builder.binary_detection(BinaryDetection::quit(0)).before_context(around).after_context(around);
            let (mut searcher, matcher) = (builder.heap_limit(Some(LONGEST_LINE)).build(), matcher.clone());
            let (earliest, glob, root) = (&earliest, &glob, &root);
            move |entry: ignore::DirEntry| {
                let path = entry.path();
                if !entry.file_type().is_some_and(|kind| kind.is_file())
                    || glob.as_ref().is_some_and(|glob| !glob.matches(&entry, [root, workspace.cwd()]))
                    || workspace.is_secret(path)
                    || !earliest.lock().has_use_for(path.as_os_str())
                {
                    return;
                }
                let mut hits = Hits { lines: Vec::new(), matches: 0, wanted };
                if searcher.search_path(&matcher, path, &mut hits).is_err() {
                    earliest.lock().unsearched.push(workspace.name(path));
                }
                if hits.matches > 0 {
                    earliest.lock().add(entry.into_path().into(), hits);
                }
            }
        });
        if context.abort.is_cancelled() {
            return Ok(Outcome::interrupted());
        }
        Ok(Outcome::ok(report(earliest.into_inner(), limit, context)))
    }
}

fn report(mut found: Earliest, limit: usize, context: &Context<'_>) -> String {
    let mut lines = Vec::new();
    let mut matches = 0;
    for (path, hits) in &found.files {
        let name = context.workspace.name(path.as_ref());
        for Line { number, is_match, text } in &hits.lines {
            matches += usize::from(*is_match);
            if matches <= limit {
                let mark = if *is_match { ':' } else { '-' };
                lines.push(format!("{name}{mark}{number}{mark}{text}"));
            }
        }
    }
    let total = lines.len();
    let (mut text, shown) = fill(lines, context.limit);
    if total == 0 {
        text += "No matches.";
    } else if shown < total || matches > limit {
        text += "[More matches were left out. Narrow the search, or raise max_count.]";
    }
    found.unsearched.sort();
    if let Some(first) = found.unsearched.first() {
        text += &format!("\n[{} could not be searched, such as {first}.]", text::count(found.unsearched.len(), "file"));
    }
    text
}
