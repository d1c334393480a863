//! Starting the interpreter on a thread of its own, and the native object through which Python
//! reaches qi.

use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use pyo3::exceptions::PyRuntimeError;
use pyo3::ffi;
use pyo3::prelude::*;
use serde_json::Value;

use super::link::{IS_INTERPRETER, Link, Reply};
use super::site::{INTERPRETER, Site};
use crate::base::{files, stable_hash};
use crate::config::Config;

macro_rules! package {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("qi_agent/", $name)))),*] };
}

const PACKAGE: &[(&str, &str)] = package![
    "__init__.py",
    "py.typed",
    "extensions.py",
    "registry.py",
    "ui.py",
    "_api.py",
    "_bridge.py",
    "_context.py",
    "_host.py",
    "_interface.py",
    "_registries.py",
    "_textual.py",
    "_tools.py",
    "_views.py"
];

/// The interpreter's thread.
#[cfg(unix)]
static THREAD: std::sync::OnceLock<usize> = std::sync::OnceLock::new();

#[pyclass(frozen)]
struct Native(Arc<Link>);

#[pymethods]
impl Native {
    /// Takes over the socket that wakes the event loop.
    fn listen(&self, socket: i64) {
        // SAFETY: Python has just detached this socket, so nothing else owns it.
        #[cfg(unix)]
        let wake_socket = unsafe {
            <std::os::unix::net::UnixStream as std::os::fd::FromRawFd>::from_raw_fd(socket as _)
        };
        #[cfg(windows)]
        let wake_socket = unsafe {
            <std::net::TcpStream as std::os::windows::io::FromRawSocket>::from_raw_socket(
                socket as _,
            )
        };
        *self.0.wake_socket.lock() = Some(Box::new(wake_socket));
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.outbox.lock())
    }

    fn finish(&self, request: u64, succeeded: bool, json: &[u8]) {
        let answer = match serde_json::from_slice::<Value>(json) {
            Ok(value) if succeeded => Ok(value),
            Ok(message) => Err(message.as_str().unwrap_or_default().to_owned()),
            Err(error) => Err(format!("its answer is not JSON: {error}")),
        };
        self.0.reply(request, Reply::Done(answer));
    }

    fn update(&self, request: u64, text: &[u8]) {
        self.0.reply(request, Reply::Update(String::from_utf8_lossy(text).into_owned()));
    }

    fn aborted(&self, signal: u64) -> bool {
        self.0.has_fired(signal)
    }

    fn abandoned(&self, request: u64) -> bool {
        self.0.is_abandoned(request)
    }

    fn call(
        &self,
        python: Python<'_>,
        method: &str,
        json: &[u8],
        request: u64,
    ) -> PyResult<String> {
        let answer = python.detach(|| {
            super::calls::call(&self.0, method, &serde_json::from_slice(json)?, request)
        });
        answer
            .map(|value| value.to_string())
            .map_err(|error| PyRuntimeError::new_err(format!("{error:#}")))
    }
}

/// Writes `qi_agent` out once for each build, so that Python caches its bytecode and tracebacks
/// have lines.
fn unpack(base: &Path) -> std::io::Result<PathBuf> {
    let hash = PACKAGE
        .iter()
        .fold(0u64, |hash, (_, source)| hash.rotate_left(7) ^ stable_hash(source.as_bytes()));
    let home = base.join(format!("host-{hash:016x}"));
    if !home.exists() {
        files::create_private_dir(base)?;
        let draft = tempfile::tempdir_in(base)?;
        std::fs::create_dir(draft.path().join("qi_agent"))?;
        for (name, source) in PACKAGE {
            std::fs::write(draft.path().join("qi_agent").join(name), source)?;
        }
        // Another qi may have got there first, with the same files.
        std::fs::rename(draft.path(), &home)
            .or_else(|error| if home.exists() { Ok(()) } else { Err(error) })?;
    }
    Ok(home)
}

/// Starts Python as the interpreter that was linked, whatever `PATH`, `PYTHONHOME` or a virtual
/// environment say.
fn initialize() -> Result<()> {
    let executable = CString::new(INTERPRETER.unwrap_or("python3"))?;
    // SAFETY: this is the documented start-up sequence, run once, before anything else uses Python.
    // Both structs are filled in by their `Init` functions before they are read.
    unsafe {
        let mut early: ffi::PyPreConfig = std::mem::zeroed();
        ffi::PyPreConfig_InitIsolatedConfig(&mut early);
        early.utf8_mode = 1;
        let mut status = ffi::Py_PreInitialize(&early);
        let mut config: ffi::PyConfig = std::mem::zeroed();
        ffi::PyConfig_InitIsolatedConfig(&mut config);
        config.site_import = 0;
        if ffi::PyStatus_Exception(status) == 0 {
            status = ffi::PyConfig_SetBytesString(
                &raw mut config,
                &raw mut config.executable,
                executable.as_ptr(),
            );
        }
        if ffi::PyStatus_Exception(status) == 0 {
            status = ffi::Py_InitializeFromConfig(&config);
        }
        ffi::PyConfig_Clear(&mut config);
        if ffi::PyStatus_Exception(status) != 0 {
            let reason = if status.err_msg.is_null() {
                c"no reason given"
            } else {
                CStr::from_ptr(status.err_msg)
            };
            bail!("{}", reason.to_string_lossy());
        }
        ffi::PyEval_SaveThread();
    }
    Ok(())
}

/// Returns once the event loop is ready for requests.
pub fn start(link: &Arc<Link>, config: &Config) -> Result<()> {
    let home = unpack(&config.paths.agent.join("python"))
        .or_else(|_| unpack(&tempfile::tempdir()?.keep()));
    let home = home.context("cannot write the package qi_agent")?;
    let link = link.clone();
    let site = Site::new(config);
    let (sender, ready) = std::sync::mpsc::channel();
    // Python expects the stack of a main thread.
    std::thread::Builder::new().name("python".into()).stack_size(16 << 20).spawn(move || {
        IS_INTERPRETER.set(true);
        // SAFETY: `pthread_self` has no conditions.
        #[cfg(unix)]
        let _ = THREAD.set(unsafe { libc::pthread_self() } as usize);
        let served = initialize().and_then(|()| {
            Python::attach(|python| {
                python
                    .import("sys")?
                    .getattr("path")?
                    .call_method1("insert", (0, home.as_os_str()))?;
                // Importing makes no garbage worth looking for; `prepare` turns the collector on
                // again.
                python.import("gc")?.call_method0("disable")?;
                let host = python.import("qi_agent._host")?;
                host.call_method1(
                    "prepare",
                    (Native(link), site.packages().as_os_str(), site.python().as_os_str()),
                )?;
                let _ = sender.send(Ok(()));
                host.call_method0("serve").map(drop)
            })
            .map_err(|error: PyErr| anyhow::anyhow!("{error}"))
        });
        let _ = sender.send(served);
    })?;
    ready.recv()?.with_context(|| {
        format!(
            "Python ({}) cannot start; install it again, or build qi again",
            INTERPRETER.unwrap_or_default()
        )
    })
}

/// Breaks into a handler that sleeps or spins without awaiting, as Ctrl-C would in a script.
/// `_host.py` has the rest.
pub fn interrupt() {
    // SAFETY: once it has taken a request, the thread lives as long as the process.
    #[cfg(unix)]
    let _ = THREAD
        .get()
        .map(|thread| unsafe { libc::pthread_kill(*thread as libc::pthread_t, libc::SIGURG) });
}

/// Serves one request on a thread of its own, for when a handler holds the event loop up.
pub fn run_beside(request: String) {
    std::thread::spawn(move || {
        Python::attach(|python| {
            drop(
                python
                    .import("qi_agent._host")
                    .and_then(|host| host.call_method1("serve_one", (request,))),
            )
        })
    });
}
