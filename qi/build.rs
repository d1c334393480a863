//! Builds the manual and the presets into the library, and notes which Python qi-python links.

use std::path::PathBuf;
use std::{env, fs, io};

use serde_json::{Map, Value};

fn main() -> io::Result<()> {
    #[cfg(feature = "python")]
    describe_python()?;
    split_presets()?;
    let root = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    // `manual` links to docs/ so that a packaged crate holds the pages. A checkout without links
    // has only docs/.
    let folder = [root.join("manual"), root.join("../docs")]
        .into_iter()
        .find(|path| path.is_dir())
        .unwrap_or_default();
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

/// Joins the presets with the table of models, and sets each model apart, so that a start reads
/// only those that it needs.
fn split_presets() -> io::Result<()> {
    println!("cargo::rerun-if-changed=catalog");
    let presets: Map<String, Value> = serde_json::from_slice(&fs::read("catalog/presets.json")?)?;
    let table: Map<String, Value> = serde_json::from_slice(&fs::read("catalog/table.json")?)?;
    let list = |value: Option<&Value>| value.and_then(Value::as_array).cloned().unwrap_or_default();
    let mut rows = String::new();
    for (name, own) in &presets {
        let like = own["like"].as_str().unwrap_or(name);
        let mut host = presets[like].as_object().cloned().unwrap_or_default();
        host.extend(own.as_object().cloned().unwrap_or_default());
        host.shift_remove("like");
        let featured = list(host.shift_remove("models").as_ref());
        let mut others = list(table.get(name).or(table.get(like)));
        let mut models = Vec::new();
        for entry in &featured {
            match others.iter().position(|model| model["id"] == *entry) {
                Some(at) => models.push(others.remove(at)),
                None if entry.is_object() => models.push(entry.clone()),
                None => return Err(io::Error::other(format!("the table has no {name} {entry}"))),
            }
        }
        let models = models.iter().chain(&others);
        let models: String =
            models.map(|model| format!("({}, {:?}),", model["id"], model.to_string())).collect();
        let host = Value::Object(host).to_string();
        rows += &format!("({name:?}, {like:?}, {host:?}, {}, &[{models}]),", featured.len());
    }
    fs::write(
        PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("presets.rs"),
        format!("&[{rows}]"),
    )
}

#[cfg(feature = "python")]
fn describe_python() -> io::Result<()> {
    let config = pyo3_build_config::get();
    // For qi-python alone: qi would search this folder for libc at every start.
    if let Some(folder) = config.lib_dir().filter(|_| env::var_os("CARGO_CFG_UNIX").is_some()) {
        println!("cargo::rustc-link-arg-bin=qi-python=-Wl,-rpath,{folder}");
    }
    let version = config.version();
    if (version.major, version.minor) < (3, 10) {
        return Err(io::Error::other(
            "qi-python needs Python 3.10 or later; set PYO3_PYTHON, or pass --no-default-features",
        ));
    }
    // qi may be built inside a virtual environment that will be gone tomorrow.
    let mut python = std::process::Command::new(config.executable().unwrap_or("python3"));
    let real = python
        .args(["-c", "import os, sys; print(os.path.realpath(sys._base_executable))"])
        .output()?;
    println!(
        "cargo::rustc-env=QI_PYTHON_EXECUTABLE={}",
        String::from_utf8_lossy(&real.stdout).trim()
    );
    println!("cargo::rustc-env=QI_PYTHON_VERSION={version}");
    Ok(())
}
