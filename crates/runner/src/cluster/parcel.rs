//! A workflow's folder as one stored file, and its copy on another machine.

use std::{
    env,
    fs::{self, File},
    io::{self, BufReader, BufWriter, Read, Seek, Write},
    path::{Component, Path, PathBuf},
    time::Duration,
};

use sekisho_protocol::{Digest, RunStart};
use sekisho_workflow::Plan;
use tempfile::TempDir;
use walkdir::{DirEntry, WalkDir};

use crate::{Error, Store, error::Context, login};

const MAX_BYTES: u64 = 256 << 20;
const MAX_ENTRIES: usize = 20_000;
/// A younger folder may be one whose maker has yet to lock it.
const STALE_AFTER: Duration = Duration::from_secs(60);

/// The same files always give the same parcel.
pub(super) fn pack(store: &Store, plan: &Plan, start: &RunStart) -> Result<Digest, Error> {
    let hidden = login::files().chain(store.own_folders()).chain([start.out.clone().into()]);
    let paths = contents(&folders(plan, start), hidden.flat_map(fs::canonicalize).collect())?;
    let spool = tempfile::tempfile_in(&store.folder.0).on("write in", &store.folder.0)?;
    let mut archive = tar::Builder::new(BufWriter::new(&spool));
    for path in paths {
        append(&mut archive, &path).on("read", &path)?;
    }
    let finish = || archive.into_inner()?.into_inner()?.rewind();
    finish().on("write in", &store.folder.0)?;
    Ok(store.blobs.put(&mut &spool)?.digest)
}

/// The library would copy a file to its end, and so spoil the archive with one that grows meanwhile.
fn append(archive: &mut tar::Builder<impl Write>, path: &Path) -> io::Result<()> {
    let (metadata, name) = (fs::symlink_metadata(path)?, below_root(path));
    let mut header = tar::Header::new_gnu();
    header.set_metadata_in_mode(&metadata, tar::HeaderMode::Deterministic);
    if metadata.is_symlink() {
        return archive.append_link(&mut header, name, fs::read_link(path)?);
    }
    let mut content = File::open(path)?.take(header.size()?);
    archive.append_data(&mut header, name, &mut content)?;
    if content.limit() > 0 { Err(io::Error::other("it shrank meanwhile")) } else { Ok(()) }
}

/// That of each workflow file, unless it lies in another of them.
fn folders(plan: &Plan, start: &RunStart) -> Vec<PathBuf> {
    let top = Path::new(&start.folder);
    let jobs = plan.jobs_at_any_depth().into_iter();
    let inner = jobs.map(|(_, job)| without_dots(&top.join(&job.process.folder)));
    let mut folders: Vec<_> = inner.chain([top.to_owned()]).collect();
    folders.sort();
    folders.dedup_by(|later, earlier| later.starts_with(earlier));
    folders
}

/// Nothing that the sandbox would keep from a job, and no `.git`.
fn contents(folders: &[PathBuf], mut hidden: Vec<PathBuf>) -> Result<Vec<PathBuf>, Error> {
    let (mut paths, mut bytes, mut secrets) = (Vec::new(), 0, Vec::<PathBuf>::new());
    for folder in folders {
        let refuse = |why: String| {
            let (folder, fix) = (folder.display(), "give the workflow a folder of its own");
            Err(Error::Invalid(format!("workers get a copy of {folder}, which {why}: {fix}")))
        };
        let home = env::home_dir().and_then(|home| home.canonicalize().ok());
        if home.into_iter().chain([env::temp_dir()]).any(|shared| shared.starts_with(folder)) {
            return refuse("is or holds the home or temp folder".to_owned());
        }
        hidden.retain(|path| path != folder);
        let is_shown = |entry: &DirEntry| {
            let name = entry.file_name().as_encoded_bytes();
            if entry.depth() > 0 && name.starts_with(b".env") {
                // It may be a link to the file or folder that holds the secrets.
                secrets.extend(entry.path().canonicalize());
                return false;
            }
            name != b".git" && !hidden.iter().any(|path| path == entry.path())
        };
        for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_shown) {
            let entry = entry.on("list", folder)?;
            let kind = entry.file_type();
            if kind.is_file() {
                bytes += entry.metadata().on("inspect", entry.path())?.len();
            }
            if bytes > MAX_BYTES || paths.len() == MAX_ENTRIES {
                let (limit, at) = (MAX_BYTES >> 20, entry.path().display());
                return refuse(format!("passes {limit} MiB or {MAX_ENTRIES} files at {at}"));
            }
            if kind.is_file() || kind.is_dir() || kind.is_symlink() {
                paths.push(entry.into_path());
            }
        }
    }
    // A link to a workflow's folder, or to one above it, does not make all of that a secret.
    secrets.retain(|secret| !folders.iter().any(|folder| folder.starts_with(secret)));
    paths.retain(|path| !secrets.iter().any(|secret| path.starts_with(secret)));
    Ok(paths)
}

/// A private folder for one run's cells, and for the copy of its workflow's folder.
pub(crate) struct Scratch {
    folder: TempDir,
    /// The folders that were copied, by their paths on the machine that they came from.
    copied: Vec<PathBuf>,
    _in_use: File,
}

impl Scratch {
    pub(super) fn new(
        store: &Store,
        parcel: Option<Digest>,
        plan: &Plan,
        start: &RunStart,
    ) -> Result<Self, Error> {
        let parent = store.folder.0.join("work");
        let create = || {
            fs::create_dir_all(&parent)?;
            // What cannot be removed now is tried again the next time.
            fs::read_dir(&parent)?.flatten().for_each(|entry| _ = remove_if_stale(&entry.path()));
            let folder = TempDir::with_prefix_in("run-", &parent)?;
            let in_use = File::open(folder.path())?;
            in_use.lock().map(|()| Self { folder, copied: Vec::new(), _in_use: in_use })
        };
        let mut scratch = create().on("write in", &parent)?;
        if let Some(parcel) = parcel {
            let mut spool = tempfile::tempfile_in(&parent).on("write in", &parent)?;
            store.blobs.copy(parcel, &mut spool)?;
            let unpacked = spool
                .rewind()
                .and_then(|()| tar::Archive::new(BufReader::new(spool)).unpack(scratch.copy()));
            unpacked.on("unpack the workflow's folder in", &parent)?;
            scratch.copied = folders(plan, start);
        }
        Ok(scratch)
    }

    pub(crate) fn cells(&self) -> PathBuf {
        self.folder.path().join("cells")
    }

    /// A path outside the folders that were copied is this machine's own.
    pub(crate) fn place_of(&self, path: PathBuf) -> PathBuf {
        let plain = without_dots(&path);
        match self.copied.iter().any(|folder| plain.starts_with(folder)) {
            true => self.copy().join(below_root(&plain)),
            false if self.copied.is_empty() => path,
            false => plain,
        }
    }

    fn copy(&self) -> PathBuf {
        self.folder.path().join("files")
    }
}

/// What a process left that was killed.
fn remove_if_stale(folder: &Path) -> io::Result<()> {
    let opened = File::open(folder)?;
    if opened.metadata()?.modified()?.elapsed().is_ok_and(|age| age > STALE_AFTER) {
        opened.try_lock()?;
        sekisho_sandbox::remove_tree(folder)?;
    }
    Ok(())
}

fn below_root(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

/// Without asking the disk, which may be another machine's.
fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, component| {
        match component {
            Component::ParentDir => _ = plain.pop(),
            _ => plain.push(component),
        }
        plain
    })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_and_folders_come_back_and_a_growing_file_spoils_nothing() {
        let [from, to] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let link = from.path().join("link");
        symlink("../nowhere", &link).unwrap();
        // It has more in it than its size says.
        let growing = Path::new("/proc/self/status");

        let mut archive = tar::Builder::new(Vec::new());
        for path in [growing, from.path(), &link] {
            append(&mut archive, path).unwrap();
        }
        tar::Archive::new(&*archive.into_inner().unwrap()).unpack(&to).unwrap();

        let copy = to.path().join(below_root(&link));
        assert_eq!(fs::read_link(copy).unwrap(), Path::new("../nowhere"));
    }

    #[test]
    fn a_folder_that_a_secret_links_to_is_left_out() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().canonicalize().unwrap();
        fs::create_dir(folder.join("vault")).unwrap();
        fs::write(folder.join("vault/production"), "hunter2").unwrap();
        symlink("vault", folder.join(".envs")).unwrap();

        assert_eq!(contents(std::slice::from_ref(&folder), Vec::new()).unwrap(), [folder]);
    }
}
