//! Finds what a job left in staging. No process of the job is alive by then, so what has been
//! looked at cannot be swapped before it is read.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use sekisho_protocol::code;
use sekisho_workflow::FilePattern;
use walkdir::WalkDir;

use super::verify::Flaw;

pub(super) const RESULT: &str = "result.json";
pub(super) const REFUSAL: &str = "refusal.json";
pub(super) const REPORT: &str = "report.json";
/// In `TMPDIR`: what the files that a clone's patch changes now hold.
pub(super) const CHANGED_CONTENTS: &str = "sekisho-changed";
const MAX_FILES: usize = 100_000;

pub(super) struct Staging(pub(super) PathBuf);

impl Staging {
    /// `None` if there is nothing of that name.
    pub(super) fn open(&self, name: &str) -> Result<Option<File>, Flaw> {
        let irregular =
            |what: &str| Flaw::new(code::FILE_NOT_REGULAR, name, format!("`{name}` {what}"));
        let (mut path, mut is_file) = (self.0.clone(), false);
        for part in Path::new(name) {
            path.push(part);
            is_file = match fs::symlink_metadata(&path) {
                Ok(found) if found.is_symlink() => {
                    return Err(irregular(
                        "is a link, or is reached through one: write the file itself",
                    ));
                }
                Ok(found) => found.is_file(),
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                    ) =>
                {
                    return Ok(None);
                }
                Err(error) => return Err(irregular(&format!("cannot be read: {error}"))),
            };
        }
        if !is_file {
            return Err(irregular(
                "is not a regular file; for the files in a folder, declare `folder/**`",
            ));
        }
        File::open(&path).map(Some).map_err(|error| irregular(&format!("cannot be read: {error}")))
    }

    /// Up to one byte past `limit`.
    pub(super) fn read(&self, name: &str, limit: usize) -> Result<Option<Vec<u8>>, Flaw> {
        let Some(file) = self.open(name)? else { return Ok(None) };
        let mut bytes = Vec::new();
        match file.take(limit as u64 + 1).read_to_end(&mut bytes) {
            Ok(_) => Ok(Some(bytes)),
            Err(error) => Err(Flaw::new(
                code::FILE_NOT_REGULAR,
                name,
                format!("`{name}` cannot be read: {error}"),
            )),
        }
    }

    /// The names of the regular files that a path or glob stands for.
    pub(super) fn matching(&self, glob: &FilePattern) -> Result<BTreeSet<String>, Flaw> {
        let pattern = glob.as_str();
        if self.open(pattern)?.is_some() {
            return Ok([pattern.to_owned()].into());
        }
        let mut names = BTreeSet::new();
        if !glob.is_glob() {
            return Ok(names);
        }
        let irregular = |what: String| Flaw::new(code::FILE_NOT_REGULAR, pattern, what);
        for entry in WalkDir::new(&self.0).min_depth(1) {
            let entry = entry.map_err(|error| {
                irregular(format!("staging cannot be searched for `{pattern}`: {error}"))
            })?;
            let path = entry.path().strip_prefix(&self.0).unwrap_or(entry.path());
            if entry.file_type().is_dir()
                || !glob.matches(&path.to_string_lossy())
                || [RESULT, REFUSAL, REPORT].map(Path::new).contains(&path)
            {
                continue;
            }
            let name = path.to_str().ok_or_else(|| {
                irregular(format!("the name of `{}` is not UTF-8", path.display()))
            })?;
            self.open(name)?;
            names.insert(name.to_owned());
            if names.len() > MAX_FILES {
                return Err(irregular(format!(
                    "`{pattern}` matches more than {MAX_FILES} files: pack them in an archive"
                )));
            }
        }
        Ok(names)
    }
}
