//! Builds the manual into the library.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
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
