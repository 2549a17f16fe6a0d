//! Getting files onto the disk.

use std::{fs::File, io, path::Path};

/// One sync of the whole file system may have others' data to write too, but costs no more for
/// many files than for one.
const MAX_SEPARATE_SYNCS: usize = 16;

/// Returns once these files and folders, all on one file system, would survive a power cut.
pub fn make_durable(paths: &[impl AsRef<Path>]) -> io::Result<()> {
    match paths {
        [first, ..] if paths.len() > MAX_SEPARATE_SYNCS => {
            Ok(rustix::fs::syncfs(File::open(first)?)?)
        }
        _ => paths.iter().try_for_each(|path| File::open(path)?.sync_all()),
    }
}
