//! Paths with their access, where the nearest entry above a file decides.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs, io,
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::survey::Identity;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Access {
    Read,
    Write,
    /// A device that can be read and written.
    Device,
    Deny,
    /// A folder that exists, but shows nothing of its own.
    Empty,
    /// A link on the way to something that is shown.
    Link(OsString),
}

/// Ordered so that a folder comes just before all that is under it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Layout(Vec<Entry>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// With no link above its last part. Serde would refuse a `PathBuf` that is not UTF-8.
    path: OsString,
    pub access: Access,
    pub is_folder: bool,
    /// Whether it lies in a folder that is shown, and so is there already.
    pub is_nested: bool,
    /// A mount sticks to a file and not to its name, so a replaced file makes a different layout.
    identity: Identity,
}

impl Entry {
    pub(crate) fn path(&self) -> &Path {
        self.path.as_ref()
    }
}

impl Layout {
    pub(crate) fn entries(&self) -> &[Entry] {
        &self.0
    }

    /// The entries at and under `path`.
    pub(crate) fn under<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Entry> {
        let first = self.0.partition_point(|entry| entry.path() < path);
        self.0[first..].iter().take_while(move |entry| entry.path().starts_with(path))
    }

    /// Something in a writable folder that must not be written, which only mounts can express.
    pub(crate) fn exception_to_writing(&self) -> Option<&Path> {
        let writable = self.0.iter().find(|entry| entry.access == Access::Write)?;
        self.under(writable.path()).find(|entry| entry.access != Access::Write).map(Entry::path)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Draft(BTreeMap<PathBuf, Access>);

impl Draft {
    pub(super) fn get(&self, real: &Path) -> Option<&Access> {
        self.0.get(real)
    }

    pub(super) fn set(&mut self, real: &Path, access: Access) {
        // An empty folder is only the least that must be there.
        if access != Access::Empty || !self.0.contains_key(real) {
            self.0.insert(real.to_owned(), access);
        }
    }

    /// Denies a path unless it has been asked for by name.
    pub(super) fn deny(&mut self, real: &Path) {
        self.0.entry(real.to_owned()).or_insert(Access::Deny);
    }

    pub(super) fn denied(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().filter(|(_, access)| **access == Access::Deny).map(|(path, _)| path)
    }

    /// Makes the links on the way exist, and returns where they lead.
    pub(super) fn add_links(&mut self, resolved: Resolved) -> PathBuf {
        for (link, target) in resolved.links {
            self.0.insert(link, Access::Link(target.into()));
        }
        resolved.real
    }

    /// The access that a path has through the folders above it.
    fn inherited(&self, path: &Path) -> &Access {
        let mut above = path.ancestors().skip(1).filter_map(|folder| self.0.get(folder));
        above.find(|access| **access != Access::Empty).unwrap_or(&Access::Deny)
    }

    /// Drops the entries that change nothing, since each one costs every cell a mount.
    pub(super) fn prune(&mut self) {
        for (path, access) in std::mem::take(&mut self.0) {
            let is_needed = match (&access, self.inherited(&path)) {
                (Access::Write | Access::Device, _) => true,
                (Access::Deny, inherited) => *inherited != Access::Deny,
                (_, inherited) => *inherited == Access::Deny,
            };
            if is_needed {
                self.0.insert(path, access);
            }
        }
    }

    /// Makes a path read-only if it was writable, along with the links that lead to it.
    pub(super) fn keep_in_place(&mut self, path: &Path) {
        let Ok(Resolved { real, links }) = resolve(path) else { return };
        for path in links.into_iter().map(|(link, _)| link).chain([real]) {
            if *self.inherited(&path) != Access::Write {
                continue;
            }
            // A mount point cannot be renamed, so each folder above becomes one too.
            for folder in path.ancestors().skip(1) {
                if self.0.insert(folder.to_owned(), Access::Write).is_some() {
                    break;
                }
            }
            let access = self.0.entry(path).or_insert(Access::Read);
            if *access == Access::Write {
                *access = Access::Read;
            }
        }
    }

    pub(super) fn finish(self) -> Layout {
        let entries = self.0.iter().filter_map(|(path, access)| {
            let found = fs::symlink_metadata(path).ok()?;
            Some(Entry {
                path: path.into(),
                access: access.clone(),
                is_folder: found.is_dir(),
                is_nested: *self.inherited(path) != Access::Deny,
                identity: Identity::of(&found),
            })
        });
        Layout(entries.collect())
    }
}

pub(super) struct Resolved {
    pub real: PathBuf,
    /// Each link that was followed, with its target.
    pub links: Vec<(PathBuf, PathBuf)>,
}

/// Like `canonicalize`, but it also tells the way.
pub(super) fn resolve(path: &Path) -> io::Result<Resolved> {
    let mut resolved = Resolved { real: PathBuf::new(), links: Vec::new() };
    resolved.follow(&std::path::absolute(path)?)?;
    Ok(resolved)
}

impl Resolved {
    fn follow(&mut self, path: &Path) -> io::Result<()> {
        const MAX_LINKS: usize = 40;
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => drop(self.real.pop()),
                _ => {
                    self.real.push(part);
                    if !fs::symlink_metadata(&self.real)?.is_symlink() {
                        continue;
                    }
                    if self.links.len() == MAX_LINKS {
                        return Err(rustix::io::Errno::LOOP.into());
                    }
                    let target = fs::read_link(&self.real)?;
                    self.links.push((self.real.clone(), target.clone()));
                    self.real.pop();
                    self.follow(&target)?;
                }
            }
        }
        Ok(())
    }
}
