//! Seeded damage to session files and front matter.

use proptest::prelude::*;
use qi::internal::front_matter::Document;
use qi::internal::{Entry, Session, export, store};
use serde_json::Value;

use super::{fixture, in_repository, seeded};

const SCRAPS: &[&[u8]] = &[
    b"",
    b"\n",
    b"\r",
    b"\"",
    b"\\",
    b"\\ud800",
    b"\xff",
    b"\0",
    b"{",
    b"}",
    b"[",
    b"]",
    b",",
    b": ",
    b"null",
    b"1e999",
    b"-",
    b"99999999999999999999",
    b"---\n",
    b"\t",
    b"&a ",
    b"*a",
    b"|",
    b"#",
    b"'",
    "日本".as_bytes(),
];

/// Where, how many bytes go, and what comes in their place.
fn edits() -> impl Strategy<Value = Vec<(prop::sample::Index, usize, &'static [u8])>> {
    prop::collection::vec(
        (
            any::<prop::sample::Index>(),
            prop_oneof![0..3usize, 0..60usize],
            prop::sample::select(SCRAPS),
        ),
        1..6,
    )
}

fn damaged(original: &str, edits: &[(prop::sample::Index, usize, &[u8])]) -> Vec<u8> {
    let mut bytes = original.as_bytes().to_vec();
    for (place, length, scrap) in edits {
        let start = place.index(bytes.len() + 1);
        bytes.splice(start..bytes.len().min(start + length), scrap.iter().copied());
    }
    bytes
}

fn samples() -> Vec<String> {
    let current = std::fs::read_to_string(in_repository("spec/samples/session-3.jsonl")).unwrap();
    ["branch", "compaction", "tool-calls", "v1-linear"]
        .map(fixture)
        .into_iter()
        .chain([current])
        .collect()
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn a_damaged_session_keeps_every_whole_entry(original in prop::sample::select(samples()), edits in edits()) {
        let folder = tempfile::tempdir().unwrap();
let path = folder.path().join("1_a.jsonl");
let bytes = damaged(&original, &edits);
        std::fs::write(&path, &bytes).unwrap();
        let is_whole = |line: &&str| bytes.split(|byte| *byte == b'\n').any(|kept| kept == line.as_bytes());
        let whole: Vec<Value> = original.lines().skip(1).filter(is_whole).map(|line| line.parse().unwrap()).collect();
        store::search(&store::list(folder.path()), "e").unwrap();
        let mut session = match Session::open(&path) {
            Ok(session) => session,
            Err(error) => {
                let is_newer = error.to_string().contains("newer qi");
                prop_assert!(is_newer || whole.iter().all(|entry| entry["role"] != "user"), "{error:#}");
                return Ok(());
            }
        };
        let kept: Vec<_> = (0..session.nodes().len()).map(|node| session.json(node).unwrap()).collect();
        for entry in &whole {
            let fields = || entry.as_object().unwrap().iter().filter(|(key, _)| *key != "parentId");
            prop_assert!(kept.iter().any(|found| fields().all(|(key, value)| found[key] == *value)), "lost {entry}");
        }
        export::html(&session).and(export::markdown(&session)).and(session.usage()).unwrap();
        let fork = session.copy(&session.branch(), folder.path(), None, None).unwrap();
        prop_assert!(fork.branch().len() >= session.branch().len());
        prop_assert_eq!(fork.history().unwrap().items.len(), session.history().unwrap().items.len());

        session.append(&Entry::Name("after".into())).unwrap();
        let again = Session::peek(&path).unwrap();
        prop_assert_eq!((again.name(), again.branch()), (Some("after"), session.branch()));
    }

    #[test]
    fn damaged_front_matter_gives_an_error_or_keeps_the_body_and_its_whole_lines(edits in edits()) {
        let middle = damaged("description: Steps: tag, then \"push\"\ntools: [read, grep]\nnotes: |\n  one\n  two", &edits);
        let middle = String::from_utf8_lossy(&middle).replace('\r', "\n");
        match Document::parse(&format!("---\nname: release\nlicense: MIT\n{middle}\n---\nThe body.\n")) {
            Ok(document) => {
                prop_assert!(document.body.ends_with("The body."));
                prop_assert_eq!(document.text("name").unwrap(), "release");
            }
            Err(error) => prop_assert!(error.to_string().contains("front matter")),
        }
    }
}
