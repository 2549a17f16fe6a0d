//! Builds the mount namespace that every cell with the same layout starts as a copy of.
//!
//! Its root is a read-only folder in memory, holding only what the layout names. While it is built,
//! absolute paths lead to the machine's files and relative paths to the new root.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::fs::symlink,
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, Mode, OFlags, ResolveFlags},
    mount::{
        FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags,
        OpenTreeFlags, UnmountFlags,
    },
    process::{fchdir, getgid, getuid, pivot_root},
    thread::UnshareFlags,
};

use crate::{
    error::{Fault, Step},
    folder::INSIDE,
    sys::{self, Reach},
    view::{Access, Entry, Layout},
    wire::{self, Report},
};

pub(super) const WRITABLE: MountAttrFlags =
    MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
pub(super) const READ_ONLY: MountAttrFlags = WRITABLE.union(MountAttrFlags::MOUNT_ATTR_RDONLY);
/// A read-only mount lets a device be written, but not have its mode changed.
const DEVICE: MountAttrFlags = READ_ONLY.difference(MountAttrFlags::MOUNT_ATTR_NODEV);

/// Where a cell's POSIX message queues show as files.
pub(super) const QUEUES: &str = "/dev/mqueue";

pub(super) fn serve(channel: BorrowedFd<'_>) -> Result<(), Fault> {
    let (layout, _) = wire::receive(channel).step("receive the layout")?;
    let namespace = build(&layout)?;
    wire::send(channel, &Report::Ready, &[namespace.as_fd()]).step("hand over the mounts")
}

fn build(layout: &Layout) -> Result<File, Fault> {
    sys::unshare(UnshareFlags::NEWNS).step("make a mount namespace")?;
    let namespace = File::open("/proc/self/ns/mnt").step("open the mount namespace")?;
    rustix::mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .step("detach from the machine's mounts")?;
    let root = memory_folder("755").step("make a root folder")?;
    attach(&root, Path::new("/")).step("mount the root folder")?;
    fchdir(&root).step("enter the root folder")?;

    // These are written to until all that is under them has a place.
    let mut unsealed = vec![root];
    furnish().step("make /dev and /proc")?;
    for entry in layout.entries() {
        match add(entry) {
            // It has gone since the layout was made, so there is nothing to show or to cover.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            added => unsealed.extend(added.step(format_args!("mount {}", entry.path().display()))?),
        }
    }
    add_account().step("write /etc/passwd")?;
    for folder in unsealed {
        sys::restrict_mount(folder.as_fd(), c"", READ_ONLY, Reach::Mount).step("seal a folder")?;
    }

    // This stacks the old root on the new one, from where it can be dropped.
    pivot_root(".", ".").step("change the root folder")?;
    rustix::mount::unmount(".", UnmountFlags::DETACH).step("drop the machine's root folder")?;
    Ok(namespace)
}

/// Where programs insist on writing, whatever `TMPDIR` says. Each cell has its own, in memory.
pub(super) fn scratch() -> [PathBuf; 2] {
    // Codex's own sandbox does not start without the second.
    ["/dev/shm".into(), format!("/tmp/codex-daemon-{}", getuid().as_raw()).into()]
}

/// The places that each cell mounts something of its own on.
fn furnish() -> io::Result<()> {
    for folder in
        [INSIDE, "/proc", "/dev/pts", QUEUES].map(PathBuf::from).into_iter().chain(scratch())
    {
        fs::create_dir_all(in_root(&folder))?;
    }
    symlink("pts/ptmx", "dev/ptmx")?;
    symlink("/proc/self/fd", "dev/fd")?;
    for (number, name) in ["stdin", "stdout", "stderr"].iter().enumerate() {
        symlink(format!("/proc/self/fd/{number}"), format!("dev/{name}"))?;
    }
    // The kernel mounts a new /proc only where a whole one is mounted already.
    bind(Path::new("/proc"), Path::new("proc"), READ_ONLY)
}

/// Returns a folder that is still to be sealed.
fn add(entry: &Entry) -> io::Result<Option<OwnedFd>> {
    let (source, target) = (entry.path(), &*in_root(entry.path()));
    if !entry.is_nested {
        fs::create_dir_all(target.parent().filter(|_| !entry.is_folder).unwrap_or(target))?;
        match &entry.access {
            Access::Link(to) if !target.is_symlink() => symlink(to, target)?,
            Access::Link(_) => {}
            _ if !entry.is_folder => drop(File::create_new(target)?),
            _ => {}
        }
    }
    match entry.access {
        Access::Read => bind(source, target, READ_ONLY)?,
        Access::Write => bind(source, target, WRITABLE)?,
        Access::Device => bind(source, target, DEVICE)?,
        Access::Deny if entry.is_folder => {
            let cover = memory_folder("111")?;
            attach(&cover, target)?;
            return Ok(Some(cover));
        }
        // A device that cannot be opened: reading fails, and tools that look for files pass it by.
        Access::Deny => bind(Path::new("/dev/null"), target, READ_ONLY)?,
        Access::Empty | Access::Link(_) => {}
    }
    Ok(None)
}

/// Many programs fail for a user who has no entry, and some take the home folder from it.
fn add_account() -> io::Result<()> {
    let (user, group) = (getuid().as_raw(), getgid().as_raw());
    let accounts = format!(
        "root:x:0:0::/root:/bin/sh\n\
         sekisho:x:{user}:{group}::{INSIDE}/home:/bin/sh\n\
         nobody:x:65534:65534::/nonexistent:/bin/false\n"
    );
    let (source, target) = (in_root(Path::new(INSIDE)).join("passwd"), Path::new("etc/passwd"));
    fs::write(&source, accounts)?;
    if target.is_symlink() || target.exists() { bind(&source, target, READ_ONLY) } else { Ok(()) }
}

fn in_root(path: &Path) -> PathBuf {
    Path::new(".").join(path.strip_prefix("/").unwrap_or(path))
}

fn bind(source: &Path, target: &Path, restrictions: MountAttrFlags) -> io::Result<()> {
    attach(&copy_of(source, restrictions)?, target)
}

/// A mount of `source` and all that is mounted under it, not yet attached anywhere.
pub(super) fn copy_of(source: &Path, restrictions: MountAttrFlags) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = rustix::mount::open_tree(locate(source)?, c"", flags)?;
    sys::restrict_mount(tree.as_fd(), c"", restrictions, Reach::Tree)?;
    Ok(tree)
}

pub(super) fn attach(mount: &OwnedFd, target: &Path) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(rustix::mount::move_mount(mount, c"", locate(target)?, c"", flags)?)
}

/// A layout's paths have no links in them: one that is found now was put there to mislead.
pub(super) fn locate(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

fn memory_folder(mode: &str) -> io::Result<OwnedFd> {
    let settings = rustix::mount::fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    rustix::mount::fsconfig_set_string(&settings, "mode", mode)?;
    rustix::mount::fsconfig_create(&settings)?;
    Ok(rustix::mount::fsmount(settings, FsMountFlags::FSMOUNT_CLOEXEC, WRITABLE)?)
}
