//! Blobs as the files of one folder, each named by its hash.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, BufReader, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use sekisho_protocol::Digest;
use sha2::{Digest as _, Sha256};
use tempfile::{NamedTempFile, TempPath};

use crate::{
    BlobError, Blobs, StoredBlob,
    blobs::{failed_to, open},
    make_durable,
};

const COPY_BUFFER_BYTES: usize = 128 * 1024;
/// Starts the name of a file on its way in.
const PARTIAL: &str = ".partial";

pub struct FolderBlobs {
    folder: PathBuf,
    /// The blobs that were checked in order to be shared.
    sound: Mutex<HashSet<Digest>>,
}

impl FolderBlobs {
    /// The folder must exist.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, sound: Mutex::default() }
    }

    fn path(&self, digest: Digest) -> PathBuf {
        self.folder.join(digest.to_string())
    }

    fn receive(&self, content: &mut dyn Read) -> Result<(TempPath, StoredBlob), BlobError> {
        let mut receive = || {
            let mut partial = NamedTempFile::with_prefix_in(PARTIAL, &self.folder)?;
            let blob = copy_hashed(content, partial.as_file_mut())?;
            Ok((partial.into_temp_path(), blob))
        };
        receive().map_err(failed_to("store a file in", &self.folder))
    }

    /// A name may be in use already, so it must never lead to content that is not yet durable.
    fn keep(&self, partials: Vec<TempPath>, blobs: &[StoredBlob]) -> Result<(), BlobError> {
        let keep = || {
            make_durable(&partials)?;
            for (partial, blob) in partials.into_iter().zip(blobs) {
                partial.persist(self.path(blob.digest))?;
            }
            make_durable(&[&self.folder])
        };
        keep().map_err(failed_to("store a file in", &self.folder))
    }
}

impl Blobs for FolderBlobs {
    fn put(&self, content: &mut dyn Read) -> Result<StoredBlob, BlobError> {
        let (partial, blob) = self.receive(content)?;
        self.keep(vec![partial], &[blob]).map(|()| blob)
    }

    fn put_files(&self, paths: &[&Path]) -> Result<Vec<StoredBlob>, BlobError> {
        let received = paths.iter().map(|path| self.receive(&mut open(path)?));
        let (partials, blobs): (_, Vec<_>) = received.collect::<Result<_, _>>()?;
        self.keep(partials, &blobs).map(|()| blobs)
    }

    fn share(&self, digest: Digest, path: &Path) -> Result<bool, BlobError> {
        // Held while reading, so that consumers that start together read it once.
        let mut sound = self.sound.lock().unwrap_or_else(PoisonError::into_inner);
        if !sound.contains(&digest) {
            self.copy(digest, &mut io::sink())?;
            sound.insert(digest);
        }
        // It fails across file systems, or past the most links that one allows.
        Ok(fs::hard_link(self.path(digest), path).is_ok())
    }

    fn copy(&self, digest: Digest, to: &mut dyn Write) -> Result<(), BlobError> {
        let path = self.path(digest);
        let damaged = || BlobError::Damaged { place: path.display().to_string() };
        match File::open(&path).and_then(|mut file| copy_hashed(&mut file, to)) {
            Ok(found) if found.digest == digest => Ok(()),
            Ok(_) => Err(damaged()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(damaged()),
            Err(error) => Err(failed_to("copy", &path)(error)),
        }
    }

    fn read(&self, digest: Digest, part: Range<u64>) -> Result<Vec<u8>, BlobError> {
        let (path, length, mut bytes) = (self.path(digest), part.end - part.start, Vec::new());
        let read = File::open(&path).and_then(|mut file| {
            file.seek(SeekFrom::Start(part.start))?;
            file.take(length).read_to_end(&mut bytes)
        });
        match read {
            Ok(found) if found as u64 == length => Ok(bytes),
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(failed_to("read", &path)(error))
            }
            _ => Err(BlobError::Damaged { place: path.display().to_string() }),
        }
    }

    fn list(&self) -> Result<Vec<StoredBlob>, BlobError> {
        let list = || {
            let mut blobs = Vec::new();
            for entry in fs::read_dir(&self.folder)? {
                let entry = entry?;
                // Anything else is a file on its way in.
                if let Ok(digest) = entry.file_name().to_string_lossy().parse() {
                    blobs.push(StoredBlob { digest, size: entry.metadata()?.len() });
                }
            }
            Ok(blobs)
        };
        list().map_err(failed_to("list", &self.folder))
    }

    fn remove(&self, digest: Digest) -> Result<(), BlobError> {
        let path = self.path(digest);
        fs::remove_file(&path).map_err(failed_to("remove", &path))
    }

    fn remove_partial(&self) -> Result<(), BlobError> {
        let remove = || {
            for entry in fs::read_dir(&self.folder)? {
                let entry = entry?;
                if entry.file_name().to_string_lossy().starts_with(PARTIAL) {
                    fs::remove_file(entry.path())?;
                }
            }
            Ok(())
        };
        remove().map_err(failed_to("tidy", &self.folder))
    }
}

pub(crate) fn copy_hashed(from: &mut dyn Read, to: &mut dyn Write) -> io::Result<StoredBlob> {
    let mut hashing = Hashing { to, hasher: Sha256::new() };
    let size = io::copy(&mut BufReader::with_capacity(COPY_BUFFER_BYTES, from), &mut hashing)?;
    Ok(StoredBlob { digest: Digest(hashing.hasher.finalize().into()), size })
}

struct Hashing<'a> {
    to: &'a mut dyn Write,
    hasher: Sha256,
}

impl Write for Hashing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.to.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.to.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_crash_left_half_stored_can_be_removed() {
        let folder = tempfile::tempdir().unwrap();
        let blobs = FolderBlobs::new(folder.path().to_owned());
        let whole = blobs.put(&mut &b"whole"[..]).unwrap();
        let partial = blobs.receive(&mut &b"half"[..]).unwrap().0.keep().unwrap();

        blobs.remove_partial().unwrap();

        assert_eq!((partial.exists(), blobs.list().unwrap()), (false, vec![whole]));
    }

    #[test]
    fn damage_is_noticed_and_storing_again_mends_it() {
        let folder = tempfile::tempdir().unwrap();
        let blobs = FolderBlobs::new(folder.path().to_owned());
        let digest = blobs.put(&mut &b"script"[..]).unwrap().digest;
        fs::write(blobs.path(digest), "scrapt").unwrap();

        assert!(matches!(blobs.copy(digest, &mut Vec::new()), Err(BlobError::Damaged { .. })));

        blobs.put(&mut &b"script"[..]).unwrap();
        blobs.copy(digest, &mut Vec::new()).unwrap();
    }
}
