//! Reading the project's repository, which has most files already. Nothing in it is changed.
//!
//! Blobs are read through a bare repository inside the store. It borrows the project's objects and
//! holds hard links to them, so a run that deletes `.git` loses nothing, and no setting that the
//! run plants there is ever obeyed.

use std::collections::HashSet;
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use gix_index::entry::Stage;

use super::facts::{Facts, Kind, Moment};
use super::staged::Staged;
use super::store::{Store, hex};
use super::tree::{Content, Entry};
use crate::base::files;
use crate::config::Paths;

pub struct Repository {
    root: PathBuf,
    git_dir: PathBuf,
    /// The folder that all of the repository's worktrees share.
    common_dir: PathBuf,
    index: gix_index::File,
    index_written: Moment,
}

/// How files may differ from their blobs although git calls them unchanged.
pub struct Conversion {
    /// Line endings may be converted, which shows in the size.
    pub may_change_size: bool,
    /// These files pass through a filter, which may do anything.
    filtered: HashSet<Vec<u8>>,
}

fn git(store: &Store, git_dir: &Path) -> io::Result<Command> {
    let mut command = Command::new(store.env.which("git").ok_or(io::ErrorKind::NotFound)?);
    // In a git hook, these variables would point git at another index or object folder.
    for (name, _) in store.env.variables() {
        if name.as_encoded_bytes().starts_with(b"GIT_")
            && !name.as_encoded_bytes().starts_with(b"GIT_CONFIG")
        {
            command.env_remove(name);
        }
    }
    command
        .arg("--git-dir")
        .arg(git_dir)
        .args(["-c", "core.fsmonitor=false"])
        .env("GIT_ALLOW_PROTOCOL", "");
    command
        .current_dir(&store.folder)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    Ok(command)
}

pub fn read_index(path: &Path, is_sha256: bool) -> Option<gix_index::File> {
    // Opening a pipe would wait for ever.
    files::open_regular(path).ok()?;
    let hash = if is_sha256 { gix_index::hash::Kind::Sha256 } else { gix_index::hash::Kind::Sha1 };
    let options =
        gix_index::decode::Options { alloc_limit_bytes: Some(1 << 30), ..Default::default() };
    gix_index::File::at(path, hash, true, options).ok()
}

impl Repository {
    pub fn open(paths: &Paths) -> Option<Self> {
        let git_dir = paths.git_dir()?;
        let common_dir = paths.git_common_dir()?;
        let (settings, _) = files::read_any_text(&common_dir.join("config")).ok()?;
        let is_sha256 =
            settings.lines().any(|line| line.contains("objectformat") && line.contains("sha256"));
        let path = git_dir.join("index");
        let index_written = path.metadata().ok()?.modified().ok()?.into();
        let index = read_index(&path, is_sha256)?;
        Some(Self { root: paths.git_root.clone()?, git_dir, common_dir, index, index_written })
    }

    pub fn staged(&self) -> Staged {
        Staged::new(&self.index)
    }

    pub fn objects(&self) -> PathBuf {
        self.common_dir.join("objects")
    }

    /// A path as the index writes it.
    fn key(&self, path: &Path) -> Option<Vec<u8>> {
        let names: Vec<_> = path
            .strip_prefix(&self.root)
            .ok()?
            .iter()
            .map(|name| name.as_encoded_bytes())
            .collect();
        Some(names.join(&b'/'))
    }

    pub fn tracks(&self, file: &Path) -> bool {
        self.key(file).is_some_and(|key| self.index.entry_by_path(key.as_slice().into()).is_some())
    }

    pub fn tracks_below(&self, folder: &Path) -> bool {
        let prefix = self.key(folder).map(|key| [&key[..], b"/"].concat());
        prefix.is_some_and(|prefix| self.index.prefixed_entries(prefix.as_slice().into()).is_some())
    }

    /// Gives a blob to each entry of a folder whose facts are still those that git noted when it
    /// stored that blob.
    pub fn find_blobs(&self, folder: &Path, entries: &mut [Entry], conversion: &Conversion) {
        let Some(mut key) = self.key(folder) else { return };
        if !key.is_empty() {
            key.push(b'/');
        }
        let prefix_length = key.len();
        let indexed = self.index.entries();
        let mut next = 0;
        for entry in entries.iter_mut().filter(|entry| entry.facts.kind == Kind::File) {
            key.truncate(prefix_length);
            key.extend_from_slice(entry.name.as_encoded_bytes());
            // Both lists are in name order, so the index's next entry is usually the one.
            if indexed.get(next).is_none_or(|known| known.path(&self.index) != key.as_slice()) {
                let Ok(found) = self.index.entry_index_by_path(key.as_slice().into()) else {
                    continue;
                };
                next = found;
            }
            let known = &indexed[next];
            next += 1;
            if self.is_unchanged(known, &entry.facts) && !conversion.filtered.contains(&key) {
                entry.content = Content::Git(known.id.as_bytes().into());
            }
        }
    }

    fn is_unchanged(&self, known: &gix_index::Entry, facts: &Facts) -> bool {
        let moment =
            |time: gix_index::entry::stat::Time| Moment::new(time.secs.into(), time.nsecs.into());
        known.stage() == Stage::Unconflicted
            && u64::from(known.stat.size) == facts.size
            && known.stat.ino == facts.identity.inode as u32
            && moment(known.stat.mtime) == facts.modified
            && moment(known.stat.ctime) == facts.changed
            && !facts.has_changed_since(self.index_written)
    }

    /// Makes the blobs safe to rely on. It is `None` if git cannot be run.
    pub fn prepare(&self, store: &Store) -> Option<Conversion> {
        let mut settings = git(store, &self.git_dir).ok()?;
        settings.args([
            "config",
            "--type=path",
            "--get-regexp",
            r"^core\.(autocrlf|attributesfile)$",
        ]);
        // Git exits with 1 when it finds no such setting.
        let settings =
            settings.output().ok().filter(|output| matches!(output.status.code(), Some(0 | 1)))?;
        let settings = String::from_utf8_lossy(&settings.stdout);
        let attributes = self.attributes(store, &settings);
        let has_attribute = |names: &[&str]| {
            let rules = attributes.lines().filter(|line| !line.starts_with('#'));
            rules
                .flat_map(|rule| rule.split_whitespace().skip(1))
                .any(|word| names.iter().any(|name| word.starts_with(name)))
        };
        let converts = settings
            .lines()
            .any(|line| line.starts_with("core.autocrlf") && !line.ends_with(" false"));
        let mut filtered = HashSet::new();
        if has_attribute(&["filter", "ident", "working-tree-encoding"]) {
            let mut listing = git(store, &self.git_dir).ok()?;
            listing.current_dir(&self.root).args(["--work-tree=.", "ls-files", "-z", "--"]);
            listing.arg(":(exclude,attr:!filter !ident !working-tree-encoding)");
            let listing = listing.output().ok().filter(|output| output.status.success())?;
            filtered.extend(listing.stdout.split(|byte| *byte == 0).map(<[u8]>::to_vec));
        }
        self.borrow_objects(store).ok()?;
        Some(Conversion {
            may_change_size: converts || has_attribute(&["text", "eol", "crlf"]),
            filtered,
        })
    }

    /// The text of every attributes file that may apply.
    fn attributes(&self, store: &Store, settings: &str) -> String {
        let home = store.env.home.as_ref().map(|home| home.join(".config"));
        let users = store.env.get("XDG_CONFIG_HOME").map(PathBuf::from).or(home);
        let mut paths = vec![
            self.common_dir.join("info/attributes"),
            "/etc/gitattributes".into(),
            self.root.join(".gitattributes"),
        ];
        paths.extend(users.map(|folder| folder.join("git/attributes")));
        paths.extend(
            settings
                .lines()
                .filter_map(|line| line.strip_prefix("core.attributesfile "))
                .map(PathBuf::from),
        );
        let tracked = self.index.entries().iter().map(|entry| entry.path(&self.index));
        paths.extend(
            tracked
                .filter(|path| path.ends_with(b"/.gitattributes"))
                .map(|path| self.root.join(path.to_string())),
        );
        paths
            .iter()
            .filter_map(|path| files::read_any_text(path).ok())
            .map(|(text, _)| text + "\n")
            .collect()
    }

    fn borrow_objects(&self, store: &Store) -> io::Result<()> {
        let own = store.folder.join("git");
        for folder in ["refs", "objects/info", "objects/pack"] {
            files::create_private_dir(&own.join(folder))?;
        }
        let objects = self.objects();
        let format = self.index.object_hash();
        let settings = format!(
            "[core]\nrepositoryformatversion = 1\nbare = true\n[extensions]\nobjectformat = \
             {format}\n"
        );
        let contents = [
            ("HEAD", b"ref: refs/heads/none".as_slice()),
            ("config", settings.as_bytes()),
            ("objects/info/alternates", objects.as_os_str().as_encoded_bytes()),
        ];
        for (name, content) in contents {
            if fs::read(own.join(name)).ok().as_deref() != Some(content) {
                files::replace(&own.join(name), content, files::Access::OwnerOnly)?;
            }
        }
        for pack in files::children(&objects.join("pack")) {
            if pack.extension().is_some_and(|extension| extension == "pack" || extension == "idx") {
                let _ = fs::hard_link(
                    &pack,
                    own.join("objects/pack").join(pack.file_name().unwrap_or_default()),
                );
            }
        }
        // Git packs loose objects before they are this many, going by one folder of the 256. More
        // are linked only before a command that could delete them, as that takes longer than all
        // the rest of a checkpoint.
        if files::children(&objects.join("17")).len() <= 27 {
            link_loose_objects(store, &objects);
        }
        Ok(())
    }
}

pub fn link_loose_objects(store: &Store, objects: &Path) {
    let modified = |folder: &Path| folder.metadata().and_then(|metadata| metadata.modified()).ok();
    for folder in files::children(objects) {
        let Some(name) = folder.file_name().filter(|name| name.len() == 2) else { continue };
        let own = store.folder.join("git/objects").join(name);
        if modified(&own) > modified(&folder) || fs::create_dir_all(&own).is_err() {
            continue;
        }
        for object in folder.read_dir().into_iter().flatten().flatten() {
            let linked = fs::hard_link(object.path(), own.join(object.file_name()));
            if linked.is_err_and(|error| error.kind() == io::ErrorKind::CrossesDevices) {
                return;
            }
        }
    }
}

/// Runs `git cat-file` on the entries' blobs. `each` gets an entry with the size of its blob, if
/// git has that, and must read what follows.
fn read_blobs(
    store: &Store,
    mode: &str,
    entries: &mut [&mut Entry],
    mut each: impl FnMut(&mut Entry, Option<u64>, &mut dyn BufRead) -> io::Result<()>,
) -> io::Result<()> {
    let mut request = Vec::new();
    for entry in entries.iter() {
        if let Content::Git(id) = &entry.content {
            writeln!(request, "{}", hex(id))?;
        }
    }
    if request.is_empty() {
        return Ok(());
    }
    let mut input = tempfile::tempfile_in(&store.folder)?;
    input.write_all(&request)?;
    input.rewind()?;
    let mut child = git(store, &store.folder.join("git"))?
        .args(["cat-file", "--buffer", mode])
        .stdin(input)
        .spawn()?;
    let mut output = BufReader::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
    let mut line = String::new();
    let mut outcome = Ok(());
    for entry in entries.iter_mut().filter(|entry| matches!(entry.content, Content::Git(_))) {
        line.clear();
        outcome = output
            .read_line(&mut line)
            .and_then(|_| each(entry, line.trim_end().parse().ok(), &mut output));
        if outcome.is_err() {
            break;
        }
    }
    drop(output);
    child.wait()?;
    outcome
}

/// Takes the blob from each entry whose file has another size.
pub fn forget_converted(store: &Store, entries: &mut [&mut Entry]) {
    let checked = read_blobs(store, "--batch-check=%(objectsize)", entries, |entry, size, _| {
        if size != Some(entry.facts.size) {
            entry.content = Content::Nowhere;
        }
        Ok(())
    });
    if checked.is_err() {
        for entry in entries {
            entry.content = Content::Nowhere;
        }
    }
}

/// Copies the entries' blobs into the store. An entry whose blob is gone, or is not its file, is
/// left with no content.
pub fn fetch(store: &Store, entries: &mut [&mut Entry]) {
    let _ = read_blobs(store, "--batch=%(objectsize)", entries, |entry, size, output| {
        let Some(size) = size else { return Ok(()) };
        let digest = store.add(output.take(size))?;
        // The newline after the content shows that all of it came.
        output.read_exact(&mut [0])?;
        if size == entry.facts.size {
            entry.content = Content::Store(digest);
        }
        Ok(())
    });
    for entry in entries.iter_mut().filter(|entry| matches!(entry.content, Content::Git(_))) {
        entry.content = Content::Nowhere;
    }
}
