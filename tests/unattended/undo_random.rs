//! Undo and redo, on random trees after random commands.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::undo::command;
use super::{print, shell};
use crate::support::{Reply, World};

/// `*.log` and `cache` are ignored at first.
const NAMES: &[&str] = &["a", "b", "c d", "e.log", "cache", "$(printf 'n\\377')"];

#[derive(Clone, Debug, PartialEq)]
struct Node {
    mode: u32,
    /// A small file's content, a large one's size, or a link's target.
    content: String,
    /// The first of the file's names.
    first_name: PathBuf,
}

type Tree = BTreeMap<PathBuf, Node>;

fn read_tree(root: &Path) -> Tree {
    let mut tree = Tree::new();
    let mut first_names = HashMap::new();
    let mut paths = vec![root.to_owned()];
    while let Some(path) = paths.pop() {
        let metadata = path.symlink_metadata().unwrap();
        let content = match metadata.len() {
            _ if metadata.is_dir() => String::new(),
            _ if metadata.is_symlink() => path.read_link().unwrap().to_string_lossy().into_owned(),
            ..1_000_000 => std::fs::read(&path).unwrap().escape_ascii().to_string(),
            size => format!("{size} bytes"),
        };
        if metadata.is_dir() {
            paths.extend(
                qi::internal::files::children(&path)
                    .into_iter()
                    .rev()
                    .filter(|child| !child.ends_with(".git")),
            );
        }
        let name = path.strip_prefix(root).unwrap().to_owned();
        let first_name = if metadata.is_file() {
            first_names.entry(metadata.ino()).or_insert(name.clone())
        } else {
            &name
        };
        tree.insert(
            name.clone(),
            Node { mode: metadata.mode(), content, first_name: first_name.clone() },
        );
    }
    tree
}

fn path(rng: &mut Rng) -> String {
    let depth = [1, 1, 2, 2, 3][rng.usize(..5)];
    format!("\"{}\"", Vec::from_iter((0..depth).map(|_| NAMES[rng.usize(..NAMES.len())])).join("/"))
}

fn creation(rng: &mut Rng, with_large_files: bool) -> String {
    let a = path(rng);
    let b = path(rng);
    let word = rng.u32(..);
    let parent = format!("mkdir -p \"$(dirname {a})\"");
    match rng.usize(..12) {
        0..6 => format!("{parent}; echo {word} >{a}"),
        6 => format!("{parent}; true >{a}"),
        7 => format!("mkdir -p {a}"),
        8 => format!("{parent}; ln -sT {b} {a}"),
        9 => format!("{parent}; ln -T {b} {a}"),
        10 if with_large_files => format!("{parent}; truncate -s {} {a}", (33 << 20) + word % 1000),
        _ => format!("chmod {} {a}", ["700", "755", "750"][rng.usize(..3)]),
    }
}

fn operation(rng: &mut Rng, with_large_files: bool) -> String {
    let a = path(rng);
    let b = path(rng);
    let word = rng.u32(..);
    match rng.usize(..16) {
        0..3 => creation(rng, with_large_files),
        3 | 4 => format!("rm -rf {a}"),
        5 | 6 => format!("mv {a} {b}"),
        7 => format!("mv -T {a} {b} && ln -sT \"$PWD\"/{b} {a}"),
        8 => format!("mv -T {a} swap && mv -T {b} {a}; mv -T swap {b}"),
        9 => format!("echo {word} >>{a}"),
        10 => format!("sed -i '1s/^/{word}/' {a}"),
        11 => format!("cp -a {a} {b}"),
        12 => format!("ln -fT {a} {b}"),
        13 => format!("echo {a} >.gitignore"),
        14 => format!("rm -rf {a}; mkdir -p {a}/{b}"),
        _ => format!("echo {word} >filler/{}; rm -f filler/{}", rng.u8(1..60), rng.u8(1..60)),
    }
}

fn try_seed(seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let world = World::new();
    let with_large_files = seed.is_multiple_of(4);
    let setup = Vec::from_iter((0..25).map(|_| creation(rng, with_large_files))).join("\n");
    // With this many files, the checkpoint relies on git for those that are committed.
    let filler = "mkdir filler; for n in $(seq 60); do echo $n >filler/$n; done; printf \
                  '*.log\\ncache\\n' >.gitignore";
    let commit = "git init -q; git add filler .gitignore; find . -size -9 -name '[abc]*' ! -type \
                  d -exec git add {} \\;";
    shell(
        &world,
        &format!(
            "set +e; {filler}\n{setup}\n{}\ntrue",
            if seed.is_multiple_of(3) { "" } else { commit }
        ),
    );
    let before = read_tree(&world.work);

    let scripts = [(); 2]
        .map(|()| Vec::from_iter((0..8).map(|_| operation(rng, with_large_files))).join("\n"));
    world
        .provider
        .play(scripts.iter().map(|script| Reply::bash(script)).chain([Reply::say("Done.")]));
    print(&world, &["--checkpoints"]).ok();
    let after = read_tree(&world.work);

    let undo = command(&world, "/undo");
    let undone = read_tree(&world.work);
    let story = format!("seed {seed}\n{setup}\n--\n{}\n--\n{}", scripts.join("\n"), undo.stderr);
    let named = undo
        .stderr
        .lines()
        .filter_map(|line| Some(Path::new(line.strip_prefix("  ")?.split_once(": ")?.0)));
    let named: Vec<_> = named.collect();
    assert_eq!(undo.code, i32::from(!named.is_empty()), "{story}");
    assert!(named.is_empty() || with_large_files, "{story}");
    for path in
        before.keys().chain(undone.keys()).filter(|path| before.get(*path) != undone.get(*path))
    {
        let shown = PathBuf::from(&*path.to_string_lossy());
        let is_named =
            named.iter().any(|named| named.starts_with(&shown) || shown.starts_with(named));
        let is_only_renamed = before
            .get(path)
            .zip(undone.get(path))
            .is_some_and(|(a, b)| (a.mode, &a.content) == (b.mode, &b.content));
        assert!(
            is_named || (is_only_renamed && !named.is_empty()),
            "{path:?}: {:?} became {:?}\n{story}",
            before.get(path),
            undone.get(path)
        );
    }
    let holds = |tree: &Tree, content: &str| tree.values().any(|node| node.content == content);
    for node in before.values().filter(|node| holds(&after, &node.content)) {
        assert!(holds(&undone, &node.content), "undo lost {node:?}\n{story}");
    }

    let redo = command(&world, "/redo");
    assert_eq!(redo.code, 0, "{story}{}", redo.stderr);
    let redone = read_tree(&world.work);
    for path in after.keys().chain(redone.keys()) {
        assert_eq!(after.get(path), redone.get(path), "redo, at {path:?}\n{story}");
    }
}

/// `QI_TEST_UNDO_SEEDS=2000` runs it for longer.
#[test]
fn undo_restores_or_names_every_path_and_redo_brings_the_run_back() {
    let seeds = std::env::var("QI_TEST_UNDO_SEEDS").map_or(40, |count| count.parse().unwrap());
    // In seed 156 a file that must be kept is in another's way, and in 1340 a large file's backup
    // is all that is left.
    for seed in [156, 1340].into_iter().chain(0..seeds) {
        try_seed(seed);
    }
}
