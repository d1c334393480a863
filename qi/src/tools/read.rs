//! `read`: a range of lines from a file of any size, or a picture.

use std::io::{BufRead, BufReader, Read as _, Seek};

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Context, Intent, Tool, args, image, spec};
use crate::base::{files, text};
use crate::message::{Args, Outcome, ToolSpec};

const LINE_LIMIT: u64 = 2000;
const SNIFF: u64 = 4096;

pub struct Read(ToolSpec);

#[derive(Deserialize)]
struct Input {
    path: String,
    start_line: Option<i64>,
    end_line: Option<i64>,
}

impl Read {
    pub fn new() -> Self {
        let properties = json!({
            "path": {"type": "string"},
            "start_line": {"type": "integer", "description": "First line, from 1"},
            "end_line": {"type": "integer", "description": "Last line, inclusive"},
        });
        let description = "Read a text file or an image. Long files are cut, with a note on how to go on.";
        Self(ToolSpec { parallel: true, ..spec("read", description, &["path"], properties) })
    }
}

impl Tool for Read {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    /// Other agents name a range by `offset` and `limit`. Ignoring those would show the wrong lines without a word.
    fn prepare(&self, args: &mut Args) -> Result<()> {
        let number = |value: &Value| value.as_i64().or_else(|| value.as_str()?.trim().parse().ok());
        if let Some(offset) = args.shift_remove("offset") {
            args.entry("start_line").or_insert(offset);
        }
        if let Some(count) = args.shift_remove("limit").as_ref().and_then(number).filter(|count| *count > 0) {
            let first = args.get("start_line").and_then(number).unwrap_or(1).max(1);
            args.entry("end_line").or_insert(first.saturating_add(count - 1).into());
        }
        Ok(())
    }

    fn run(&self, args: &Args, context: &Context<'_>) -> Result<Outcome> {
        let input: Input = args::parse(args)?;
        let workspace = context.workspace;
        if let Some(page) = (workspace.pages)(&input.path) {
            return lines(page?.as_bytes(), &input, context);
        }
        let real = workspace.resolve(&input.path, Intent::Read)?;
        let mut file = files::open_regular(&real).map_err(|error| workspace.explain(&real, &error))?;
        let mut start = Vec::new();
        (&mut file).take(SNIFF).read_to_end(&mut start)?;
        if image::is_image(&start) {
            let (image, note) = image::load(&real)?;
            return Ok(Outcome {
                images: vec![image],
                ..Outcome::ok(format!("Image {}, {note}.", workspace.name(&real)))
            });
        }
        if text::decode(&start).contains('\0') {
            bail!(
                "{} is a binary file of {} bytes; inspect it with a command",
                workspace.name(&real),
                file.metadata()?.len()
            );
        }
        file.rewind()?;
        let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        lines(BufReader::with_capacity(64 << 10, decoded), &input, context)
    }
}

/// Passes over up to `count` lines without keeping any, and returns how many there were.
fn skip(reader: &mut impl BufRead, count: u64, context: &Context<'_>) -> Result<u64> {
    let (mut skipped, mut inside_line) = (0, false);
    while skipped < count {
        ensure!(!context.abort.is_cancelled(), "interrupted");
        let buffer = reader.fill_buf()?;
        let Some(last) = buffer.last() else { return Ok(skipped + u64::from(inside_line)) };
        inside_line = *last != b'\n';
        let here = memchr::memchr_iter(b'\n', buffer).count() as u64;
        let wanted = (count - skipped).min(here);
        let end = (wanted == count - skipped).then(|| memchr::memchr_iter(b'\n', buffer).nth(wanted as usize - 1));
        let used = end.flatten().map_or(buffer.len(), |end| end + 1);
        reader.consume(used);
        skipped += wanted;
    }
    Ok(skipped)
}

fn lines(mut reader: impl BufRead, input: &Input, context: &Context<'_>) -> Result<Outcome> {
    let first = input.start_line.unwrap_or(1).max(1) as u64;
    let wanted_last = input.end_line.filter(|line| *line > 0).map_or(u64::MAX, |line| line as u64);
    ensure!(wanted_last >= first, "end_line {wanted_last} is before start_line {first}");
    let before = skip(&mut reader, first - 1, context)?;
    if reader.fill_buf()?.is_empty() {
        ensure!(
            first == 1,
            "start_line {first} is past the end: the file has {}",
            text::count(before as usize, "line")
        );
        return Ok(Outcome::ok("(The file is empty.)"));
    }
    let (mut shown, mut last, mut note) = (Vec::new(), first - 1, String::new());
    while last < wanted_last && !reader.fill_buf()?.is_empty() {
        let start = shown.len();
        (&mut reader).take((context.limit + 1 - start) as u64).read_until(b'\n', &mut shown)?;
        if shown.len() > context.limit && start == 0 {
            last += 1;
            note = format!(
                "\n[Line {last} is cut after {} bytes; a command can show the rest. The next line is start_line={}.]",
                context.limit,
                last + 1
            );
            break;
        }
        if shown.len() > context.limit || last + 1 - first == LINE_LIMIT {
            shown.truncate(start);
            note = format!("[Lines {first}-{last} shown. To go on, read with start_line={}.]", last + 1);
            break;
        }
        last += 1;
    }
    let shown = String::from_utf8_lossy(&shown);
    let shown = if note.is_empty() { &shown } else { shown.trim_end_matches('\u{fffd}') };
    let details = json!({"start_line": first, "end_line": last, "truncated": !note.is_empty()});
    Ok(Outcome { details, ..Outcome::ok(format!("{shown}{note}")) })
}
