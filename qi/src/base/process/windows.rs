//! Process trees on Windows.

use std::process::Command;

use super::Signal;

pub fn detach(command: &mut Command) {
    const CREATE_NO_WINDOW: u32 = 0x0800_0000;
    std::os::windows::process::CommandExt::creation_flags(command, CREATE_NO_WINDOW);
}

pub fn is_alive(id: u32) -> bool {
    let listing = Command::new("tasklist")
        .args(["/NH", "/FO", "CSV", "/FI", &format!("PID eq {id}")])
        .output();
    listing.is_ok_and(|listing| listing.stdout.starts_with(b"\""))
}

pub fn signal(id: u32, _: Signal) {
    let _ = Command::new("taskkill").args(["/F", "/T", "/PID", &id.to_string()]).output();
}
