//! Damaged input, long runs with faults, and many runs at once.
//!
//! | Variable | Sets |
//! | --- | --- |
//! | `PROPTEST_CASES` | How many cases each property tries |
//! | `QI_SOAK_TURNS` | The length of each soak; `--nocapture` shows its figures |
//! | `QI_SOAK_BINARY` | The qi that the soaks and the crowd run, such as a release build |

mod crowd;
mod damage;
mod parsers;
mod saved_files;
#[cfg(target_os = "linux")]
mod soak;
mod streams;

use std::ffi::OsString;

use proptest::test_runner::{Config, RngSeed};

fn binary() -> OsString {
    std::env::var_os("QI_SOAK_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_qi").into())
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
