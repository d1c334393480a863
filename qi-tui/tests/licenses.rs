//! Having a test here also makes `cargo test` build qi-tui, which `tests/tui/` drives.

use std::process::Command;

#[test]
fn the_licences_of_the_grammars_can_be_printed() {
    let output =
        Command::new(env!("CARGO_BIN_EXE_qi-tui")).arg("--licenses").env_clear().output().unwrap();
    assert!(output.status.success());
    assert!(String::from_utf8_lossy(&output.stdout).contains("Permission is hereby granted"));
}
