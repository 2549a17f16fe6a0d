//! Walking folders that a confined process made. No link in them is ever followed.

use std::{
    ffi::{CStr, CString, OsString},
    io,
    mem::MaybeUninit,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::Path,
};

use rustix::{
    fs::{
        AtFlags, CWD, FileType, Mode, OFlags, RawDir, SeekFrom, chmodat, fchmod, fstat, seek,
        statat, unlinkat,
    },
    io::Errno,
    path::Arg,
};

/// Removes a file or a folder, however deep and whatever the modes of the folders in it.
/// A path that does not exist is no error. Nothing else may be changing the tree.
pub fn remove_tree(path: impl AsRef<Path>) -> io::Result<()> {
    remove(CWD, path.as_ref())
}

fn remove(parent: BorrowedFd<'_>, name: impl Arg + Copy) -> io::Result<()> {
    match unlinkat(parent, name, AtFlags::empty()) {
        Err(Errno::ISDIR) => {
            empty(parent, name)?;
            Ok(unlinkat(parent, name, AtFlags::REMOVEDIR)?)
        }
        Ok(()) | Err(Errno::NOENT) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// The folder may have been listed through this descriptor before.
pub(crate) fn empty_except(folder: BorrowedFd<'_>, kept: &[OsString]) -> io::Result<()> {
    seek(folder, SeekFrom::Start(0))?;
    let mut doomed = names(folder)?;
    doomed.retain(|name| kept.iter().all(|kept| kept.as_encoded_bytes() != name.to_bytes()));
    doomed.iter().try_for_each(|name| remove(folder, name.as_c_str()))
}

/// Removes all that is in a folder. Only one folder is open at a time, so depth has no limit.
pub(crate) fn empty(parent: BorrowedFd<'_>, name: impl Arg + Copy) -> io::Result<()> {
    let mut folder = force_open(parent, name)?;
    let mut pending = remove_files(folder.as_fd())?;
    let mut above = Vec::new();
    loop {
        if let Some(name) = pending.pop() {
            let inode = fstat(&folder)?.st_ino;
            folder = force_open(folder.as_fd(), name.as_c_str())?;
            above.push((inode, name, pending));
            pending = remove_files(folder.as_fd())?;
        } else if let Some((inode, name, siblings)) = above.pop() {
            folder = open_folder(folder.as_fd(), c"..")?;
            if fstat(&folder)?.st_ino != inode {
                return Err(io::Error::other("a folder was moved while it was being removed"));
            }
            unlinkat(&folder, &name, AtFlags::REMOVEDIR)?;
            pending = siblings;
        } else {
            return Ok(());
        }
    }
}

/// Returns the names of the folders, which are all that is left.
fn remove_files(folder: BorrowedFd<'_>) -> io::Result<Vec<CString>> {
    let names = names(folder)?;
    if !names.is_empty() && fstat(folder)?.st_mode & 0o700 != 0o700 {
        fchmod(folder, Mode::RWXU)?;
    }
    let mut folders = Vec::new();
    for name in names {
        match unlinkat(folder, &name, AtFlags::empty()) {
            Err(Errno::ISDIR) => folders.push(name),
            removed => removed?,
        }
    }
    Ok(folders)
}

fn force_open(parent: BorrowedFd<'_>, name: impl Arg + Copy) -> io::Result<OwnedFd> {
    let found = statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
    if FileType::from_raw_mode(found.st_mode).is_dir() && found.st_mode & 0o700 != 0o700 {
        chmodat(parent, name, Mode::RWXU, AtFlags::empty())?;
    }
    open_folder(parent, name)
}

pub(crate) fn open_folder(parent: BorrowedFd<'_>, name: impl Arg) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(parent, name, flags, Mode::empty())?)
}

fn names(folder: BorrowedFd<'_>) -> io::Result<Vec<CString>> {
    let mut buffer = [MaybeUninit::uninit(); 2048];
    let mut entries = RawDir::new(folder, &mut buffer);
    let mut names = Vec::new();
    while let Some(entry) = entries.next() {
        let entry = entry?;
        if ![c".", c".."].contains(&entry.file_name()) {
            names.push(entry.file_name().to_owned());
        }
    }
    Ok(names)
}

/// The total length of the files under a folder that may be changing. Holes count, since whoever
/// reads the files pays for them.
pub(crate) fn size(parent: BorrowedFd<'_>, name: &CStr) -> u64 {
    const MAX_DEPTH: u32 = 256;
    fn visit(parent: BorrowedFd<'_>, name: &CStr, depth: u32) -> io::Result<u64> {
        let found = statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
        if !FileType::from_raw_mode(found.st_mode).is_dir() || depth == MAX_DEPTH {
            return Ok(found.st_size.unsigned_abs());
        }
        let folder = open_folder(parent, name)?;
        let names = names(folder.as_fd())?;
        let sizes = names.iter().flat_map(|name| visit(folder.as_fd(), name, depth + 1));
        Ok(sizes.fold(0, u64::saturating_add))
    }
    visit(parent, name, 0).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use rustix::fs::mkdirat;

    use super::*;

    #[test]
    fn removes_deep_and_locked_folders_but_not_what_links_point_to() {
        let scratch = tempfile::tempdir().unwrap();
        let (doomed, kept) = (scratch.path().join("doomed"), scratch.path().join("kept"));
        fs::create_dir_all(&kept).unwrap();
        fs::write(kept.join("file"), "").unwrap();
        fs::create_dir_all(&doomed).unwrap();
        symlink(&kept, doomed.join("link")).unwrap();
        let mut folder = open_folder(CWD, &doomed).unwrap();
        for _ in 0..3000 {
            mkdirat(&folder, "deeper", Mode::RWXU).unwrap();
            let child = open_folder(folder.as_fd(), "deeper").unwrap();
            fchmod(&folder, Mode::empty()).unwrap();
            folder = child;
        }

        remove_tree(&doomed).unwrap();

        assert!(!doomed.exists());
        assert!(kept.join("file").exists());
        remove_tree(&doomed).unwrap();
    }
}
