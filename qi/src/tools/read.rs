//! `read`: a range of lines from a file of any size, or a picture.

use std::io::{BufRead, BufReader, Read as _, Seek};

use anyhow::{Context as _, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::seen::{is_outdated, sighting};
use super::{Context, Intent, Kind, Tool, args, image, spec};
use crate::base::{files, text};
use crate::message::{Args, Outcome, ToolSpec};

const LINE_LIMIT: u64 = 2000;
pub(super) const SNIFF: u64 = 4096;
const SECRET_MARGIN: u64 = 16 << 10;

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
        let description =
            "Read a text file or an image. Long files are cut, with a note on how to go on.";
        Self(ToolSpec { parallel: true, ..spec("read", description, &["path"], properties) })
    }
}

impl Tool for Read {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn kind(&self) -> Kind {
        Kind::Read
    }

    fn accepts_masks(&self) -> bool {
        true
    }

    /// Other agents name a range by `offset` and `limit`. Ignoring those would show the wrong lines
    /// without a word.
    fn prepare(&self, args: &mut Args) -> Result<()> {
        let number = |value: &Value| value.as_i64().or_else(|| value.as_str()?.trim().parse().ok());
        let is_given = |value: &Value| !value.is_null() && *value != "" && number(value) != Some(0);
        let set = |args: &mut Args, name: &str, from: &str, value: Value| {
            let earlier = args.insert(name.into(), value.clone()).filter(is_given);
            ensure!(
                earlier.is_none_or(|earlier| number(&earlier) == number(&value)),
                "`{from}` contradicts `{name}`"
            );
            Ok(())
        };
        if let Some(offset) = args.shift_remove("offset").filter(is_given) {
            set(args, "start_line", "offset", offset)?;
        }
        if let Some(limit) = args.shift_remove("limit").filter(is_given) {
            let count = number(&limit)
                .filter(|count| *count > 0)
                .context("`limit` must be a number of lines")?;
            let first = args.get("start_line").and_then(number).unwrap_or(1).max(1);
            set(args, "end_line", "limit", first.saturating_add(count - 1).into())?;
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
        let mut file =
            files::open_regular(&real).map_err(|error| workspace.explain(&real, &error))?;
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
                "{} is a binary file of {} bytes, or not UTF-8; inspect it with a command",
                workspace.name(&real),
                file.metadata()?.len()
            );
        }
        file.rewind()?;
        workspace.secrets.learn_path(&real);
        let now = sighting(&real);
        let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(file);
        let mut reader = BufReader::with_capacity(64 << 10, decoded);
        let mut outcome = lines(&mut reader, &input, context)?;
        let is_whole = input.start_line.is_none_or(|line| line <= 1)
            && outcome.details["truncated"] != true
            && reader.fill_buf()?.is_empty();
        // A part of a file does not show what someone else has changed in the rest.
        if is_whole || !is_outdated(&real, context) {
            outcome.seen.extend(now);
        }
        Ok(outcome)
    }
}

/// Passes over up to `count` lines without keeping any, and returns how many there were.
fn skip(reader: &mut impl BufRead, count: u64, context: &Context<'_>) -> Result<u64> {
    let mut skipped = 0;
    let mut inside_line = false;
    while skipped < count {
        ensure!(!context.abort.is_cancelled(), "interrupted");
        let buffer = reader.fill_buf()?;
        let Some(last) = buffer.last() else { return Ok(skipped + u64::from(inside_line)) };
        inside_line = *last != b'\n';
        let here = memchr::memchr_iter(b'\n', buffer).count() as u64;
        let wanted = (count - skipped).min(here);
        let end = (wanted == count - skipped)
            .then(|| memchr::memchr_iter(b'\n', buffer).nth(wanted as usize - 1));
        let used = end.flatten().map_or(buffer.len(), |end| end + 1);
        reader.consume(used);
        skipped += wanted;
    }
    Ok(skipped)
}

fn lines(mut reader: impl BufRead, input: &Input, context: &Context<'_>) -> Result<Outcome> {
    ensure!(
        input.start_line.unwrap_or(1) >= 0,
        "start_line counts from 1; for the end of a file, use a command"
    );
    ensure!(
        input.end_line.unwrap_or(1) >= -1,
        "end_line counts from 1; leave it out to read to the end"
    );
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
    let mut shown = Vec::new();
    let mut last = first - 1;
    let mut note = String::new();
    let mut is_line_cut = false;
    while last < wanted_last && !reader.fill_buf()?.is_empty() {
        let start = shown.len();
        (&mut reader).take((context.limit + 1 - start) as u64).read_until(b'\n', &mut shown)?;
        if shown.len() > context.limit && start == 0 {
            last += 1;
            // A secret may lie across the cut, so the line is read further and masked first.
            if !shown.ends_with(b"\n") {
                (&mut reader).take(SECRET_MARGIN).read_until(b'\n', &mut shown)?;
            }
            let secrets = context.workspace.secrets.find(&shown);
            let crossing = secrets.iter().rfind(|place| place.start < context.limit);
            shown.truncate(crossing.map_or(context.limit, |place| place.end.max(context.limit)));
            is_line_cut = true;
            note = format!(
                "\n[Line {last} is cut after {} bytes; a command can show the rest. The next line \
                 is start_line={}.]",
                context.limit,
                last + 1
            );
            break;
        }
        if shown.len() > context.limit || last + 1 - first == LINE_LIMIT {
            shown.truncate(start);
            note = format!(
                "[Lines {first}-{last} shown. To go on, read with start_line={}.]",
                last + 1
            );
            break;
        }
        last += 1;
    }
    let is_utf8 =
        if is_line_cut { text::is_utf8_when_whole(&shown) } else { str::from_utf8(&shown).is_ok() };
    let warning =
        if is_utf8 { "" } else { "[This file is not UTF-8. Other bytes are shown as \u{fffd}.]\n" };
    let shown = String::from_utf8_lossy(&shown);
    let shown = if is_line_cut { shown.trim_end_matches('\u{fffd}') } else { &shown };
    let details = json!({"start_line": first, "end_line": last, "truncated": !note.is_empty()});
    Ok(Outcome { details, ..Outcome::ok(format!("{warning}{shown}{note}")) })
}
