//! A seccomp filter that shuts the network where there is no network namespace.
//!
//! Landlock judges only `connect` and `bind`, and only recent kernels do so for UDP. Fast Open
//! connects in `sendto`, and Multipath TCP is another protocol, so no socket for the internet is
//! handed out at all.

use std::io;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};

/// The kernel's `AUDIT_ARCH` for this program's system calls. Calls of any other kind are left to
/// Landlock.
const ARCHITECTURE: u32 = if cfg!(target_arch = "aarch64") { 0xc000_00b7 } else { 0xc000_003e };

/// Offsets in the kernel's `seccomp_data`.
const CALL: u32 = 0;
const ARCH: u32 = 4;
const FAMILY: u32 = 16;

const fn step(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

const fn load(offset: u32) -> sock_filter {
    step(BPF_LD | BPF_W | BPF_ABS, offset)
}

/// Skips `if_equal` steps, or `otherwise`.
const fn compare(value: u32, if_equal: u8, otherwise: u8) -> sock_filter {
    sock_filter { jt: if_equal, jf: otherwise, ..step(BPF_JMP | BPF_JEQ, value) }
}

static FILTER: [sock_filter; 11] = [
    load(ARCH),
    compare(ARCHITECTURE, 0, 8),
    load(CALL),
    // io_uring can make sockets too. Programs do without it where the kernel has none.
    compare(libc::SYS_io_uring_setup as u32, 0, 1),
    step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    compare(libc::SYS_socket as u32, 0, 4),
    load(FAMILY),
    compare(libc::AF_INET as u32, 1, 0),
    compare(libc::AF_INET6 as u32, 0, 1),
    step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EACCES as u32),
    step(BPF_RET, libc::SECCOMP_RET_ALLOW),
];

/// Binds the calling thread and what it starts. It must have given up new privileges, as entering
/// Landlock does.
pub fn refuse_network() -> io::Result<()> {
    let program = libc::sock_fprog { len: FILTER.len() as u16, filter: FILTER.as_ptr().cast_mut() };
    // SAFETY: the kernel only reads the program, which outlives the call.
    match unsafe {
        libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as libc::c_ulong, &program)
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
