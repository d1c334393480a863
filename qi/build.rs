//! Builds the manual and the presets into the library, notes which Python qi-python links, and chooses how `qi` is linked.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

use serde_json::{Map, Value};

fn main() -> io::Result<()> {
    #[cfg(feature = "python")]
    describe_python()?;
    link_tightly()?;
    split_presets()?;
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

/// Sets each preset's models apart, so that a start reads only those that it needs.
fn split_presets() -> io::Result<()> {
    let source = "src/config/presets.json";
    println!("cargo::rerun-if-changed={source}");
    let presets: Map<String, Value> = serde_json::from_slice(&fs::read(source)?)?;
    let mut rows = String::new();
    for (name, mut host) in presets {
        let models = host.as_object_mut().and_then(|host| host.shift_remove("models"));
        rows +=
            &format!("({name:?}, {:?}, {:?}),", host.to_string(), models.map_or("[]".into(), |list| list.to_string()));
    }
    fs::write(PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("presets.rs"), format!("&[{rows}]"))
}

/// Takes about 2 MB off a release build of `qi` and 3 MB off its memory, if a trial shows that this machine's linker
/// and libc allow it.
fn link_tightly() -> io::Result<()> {
    let variable = |name| env::var(name).unwrap_or_default();
    let is_native = variable("CARGO_CFG_TARGET_OS") == "linux" && variable("HOST") == variable("TARGET");
    if !is_native || variable("PROFILE") != "release" || variable("DEBUG") != "false" {
        return Ok(());
    }
    let [script, source, trial] =
        ["tight.ld", "trial.rs", "trial"].map(|name| PathBuf::from(variable("OUT_DIR")).join(name));
    // The kernel maps code in runs of 64 KiB or more, so what a usual run executes is kept together.
    println!("cargo::rerun-if-changed=hot-functions.txt");
    let hot = fs::read_to_string("hot-functions.txt")?;
    let group = |names: &str| {
        let names = names.lines().filter(|line| !line.starts_with('#'));
        format!("*({}) ", names.map(|name| format!(".text.{name} .text.unlikely.{name} ")).collect::<String>())
    };
    let hot: String = hot.split("\n\n").map(group).collect();
    let order = format!("SECTIONS {{ .text.hot : {{ *crt*.o(.text) {hot} }} }} INSERT AFTER .text;");
    // qi never unwinds: its panic hook exits.
    fs::write(&script, order + "SECTIONS { /DISCARD/ : { *(.eh_frame) } } INSERT AFTER .text;")?;
    fs::write(&source, "fn main() {}")?;
    let flags = format!("-Wl,--icf=all,-O2,-z,pack-relative-relocs,--no-eh-frame-hdr,-T,{}", script.display());
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(&source).arg("-o").arg(&trial).arg(format!("-Clink-arg={flags}"));
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let passes = |command: &mut Command| command.output().is_ok_and(|output| output.status.success());
    if passes(&mut rustc) && passes(&mut Command::new(&trial)) {
        println!("cargo::rustc-link-arg-bin=qi={flags}");
    }
    Ok(())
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
    let mut python = Command::new(config.executable().unwrap_or("python3"));
    let real = python.args(["-c", "import os, sys; print(os.path.realpath(sys._base_executable))"]).output()?;
    println!("cargo::rustc-env=QI_PYTHON_EXECUTABLE={}", String::from_utf8_lossy(&real.stdout).trim());
    println!("cargo::rustc-env=QI_PYTHON_VERSION={version}");
    Ok(())
}
