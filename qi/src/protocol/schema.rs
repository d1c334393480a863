//! Keeps spec/protocol.schema.json equal to what the types say.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;

use super::{Command, Envelope};

/// One line of `qi --mode rpc`: a command on its stdin, or an event on its stdout.
#[derive(JsonSchema)]
#[schemars(untagged, rename = "qi protocol")]
#[expect(dead_code, reason = "only its schema is used")]
enum Line {
    Command(Command),
    Event(Box<Envelope>),
}

#[test]
fn the_published_schema_is_generated_from_the_types() {
    let schema = SchemaSettings::draft2020_12().into_generator().into_root_schema_for::<Line>();
    let generated = format!("{:#}\n", schema.as_value());
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../spec/protocol.schema.json");
    if std::env::var("INSTA_UPDATE").is_ok_and(|update| update == "always") {
        std::fs::write(path, &generated).expect("the spec can be written");
    }
    let published = std::fs::read_to_string(path).unwrap_or_default();
    assert!(
        published == generated,
        "the protocol has changed; run `INSTA_UPDATE=always cargo test schema`"
    );
}
