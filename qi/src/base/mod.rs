//! Small pieces that every other module may use. Nothing here knows about models, sessions or
//! tools.

pub mod diff;
pub mod files;
mod json_text;
pub mod parallel;
pub mod process;
pub mod ranking;
pub mod rpc;
pub mod runtime;
pub mod stdout;
mod surrogates;
pub mod text;
pub mod text_file;

pub use json_text::Text;
pub use runtime::Abort;
pub use surrogates::SurrogateJoiner;

/// Starts a thread whose name shows in the log and in a debugger.
pub fn spawn_named<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> std::thread::JoinHandle<T> {
    std::thread::Builder::new()
        .name(name.into())
        .spawn(work)
        .expect("the system can start a thread")
}

/// A fresh id of twelve hex digits, the form that sessions and their entries use.
pub fn new_id() -> String {
    // `fastrand` is seeded from the clock, so processes that start together could draw the same id.
    let random = ring::rand::generate::<[u8; 8]>(&ring::rand::SystemRandom::new());
    let number =
        random.map_or_else(|_| fastrand::u64(..), |bytes| u64::from_le_bytes(bytes.expose()));
    format!("{:012x}", number >> 16)
}

/// FNV-1a. Unlike the standard hasher it gives the same value in every release, so results may be
/// stored or sent.
pub fn stable_hash(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3)
    })
}
