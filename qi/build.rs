//! Builds the manual into the library, and notes which Python qi-python links.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    #[cfg(feature = "python")]
    describe_python()?;
    let root = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    // `manual` links to docs/ so that a packaged crate holds the pages. A checkout without links has only docs/.
    let folder = [root.join("manual"), root.join("../docs")].into_iter().find(|path| path.is_dir()).unwrap_or_default();
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut pages = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".md")) {
            pages.push(format!("({name:?}, include_str!({path:?})),"));
        }
    }
    pages.sort();
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    fs::write(out.join("manual.rs"), format!("&[{}]", pages.concat()))
}

#[cfg(feature = "python")]
fn describe_python() -> io::Result<()> {
    pyo3_build_config::add_libpython_rpath_link_args();
    let config = pyo3_build_config::get();
    let version = config.version();
    if (version.major, version.minor) < (3, 10) {
        return Err(io::Error::other(
            "qi-python needs Python 3.10 or later; set PYO3_PYTHON, or pass --no-default-features",
        ));
    }
    // qi may be built inside a virtual environment that will be gone tomorrow.
    let mut python = std::process::Command::new(config.executable().unwrap_or("python3"));
    let real = python.args(["-c", "import os, sys; print(os.path.realpath(sys._base_executable))"]).output()?;
    println!("cargo::rustc-env=QI_PYTHON_EXECUTABLE={}", String::from_utf8_lossy(&real.stdout).trim());
    println!("cargo::rustc-env=QI_PYTHON_VERSION={version}");
    Ok(())
}
