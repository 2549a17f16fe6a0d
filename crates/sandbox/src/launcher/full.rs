//! The `full` level: a cell's own namespaces.
//!
//! They all belong to the launcher's user namespace, and the cell then moves into a user namespace
//! below that. So no privilege that it can gain there, by nesting further, applies to them.

use std::{
    ffi::CString,
    fs::{self, File},
    io::{self, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, Mode, OFlags, openat},
    io::Errno,
    mount::{MountFlags, mount, mount_bind, mount_bind_recursive},
    net::{AddressFamily, SocketType},
    process::{Resource, chdir, fchdir, getegid, geteuid},
    thread::{
        CapabilitySet, CapabilitySets, LinkNameSpaceType, UnshareFlags, move_into_link_name_space,
        set_capabilities,
    },
};

use super::{
    deputy::Deputy,
    processes,
    template::{QUEUES, READ_ONLY, WRITABLE, attach, copy_of, scratch},
    warden::{Confinement, listen},
};
use crate::{
    Folder, Place,
    error::{Fault, Step},
    folder::INSIDE,
    sys::{self, Reach},
    wire::Specification,
};

/// Who root is inside. User 0 would keep its privileges when it starts a program.
const STAND_IN_FOR_ROOT: u32 = 1000;

pub(super) struct Namespaces {
    user: u32,
    group: u32,
    /// What to cover in `/proc`, if the Runner is root. The kernel lets its settings be written by
    /// whoever is root outside, even one who has no privileges.
    kernel_controls: Option<Vec<PathBuf>>,
}

impl Namespaces {
    /// Gives the launcher the privileges that making cells takes.
    pub(super) fn enter() -> Result<Namespaces, Fault> {
        let (outer_user, group) = (geteuid().as_raw(), getegid().as_raw());
        let owns_kernel = fs::metadata("/proc/sys").step("read /proc")?.uid() == outer_user;
        let kernel_controls = owns_kernel.then(kernel_controls).transpose().step("read /proc")?;
        let user = if outer_user == 0 { STAND_IN_FOR_ROOT } else { outer_user };
        let namespaces = Namespaces { user, group, kernel_controls };
        namespaces.new_user_namespace(outer_user)?;
        sys::unshare(UnshareFlags::NEWNS).step("make a mount namespace")?;
        // With a cgroup namespace, a cell could mount the Runner's cgroup and freeze or kill it.
        set("/proc/sys/user/max_cgroup_namespaces", "0").step("forbid cgroup namespaces")?;
        Ok(namespaces)
    }

    fn new_user_namespace(&self, outer_user: u32) -> Result<(), Fault> {
        let Namespaces { user, group, .. } = self;
        sys::unshare(UnshareFlags::NEWUSER).step("make a user namespace")?;
        set("/proc/self/setgroups", "deny")
            .and_then(|()| set("/proc/self/uid_map", &format!("{user} {outer_user} 1")))
            .and_then(|()| set("/proc/self/gid_map", &format!("{group} {group} 1")))
            .step("map the user into a user namespace")
    }

    /// Confines this process, which must be the first of a new pid namespace.
    pub(super) fn confine(
        &self,
        cell: &Specification,
        slot: &Path,
        place: &Place,
        template: OwnedFd,
    ) -> Result<Confinement, Fault> {
        fs::create_dir(Folder::Home.under(slot)).step("make a place for the home folder")?;
        let slot = copy_of(slot, WRITABLE).step("mount the warden's folder")?;
        move_into_link_name_space(template.as_fd(), Some(LinkNameSpaceType::Mount))
            .step("enter the prepared mounts")?;
        sys::unshare(UnshareFlags::NEWNS | UnshareFlags::NEWIPC)
            .step("make mount and IPC namespaces")?;
        mount_folders(&slot, cell.number, &place.inside).step("mount the cell's folders")?;
        let in_memory =
            Some(mount_in_memory(cell.limits.memory_bytes()).step("mount the folders in memory")?);
        let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
        mount(c"devpts", c"/dev/pts", c"devpts", flags, c"newinstance,ptmxmode=0666,mode=0620")
            .step("mount /dev/pts")?;

        // The warden reports a cell that passes its limit; this stops one that outruns the warden.
        let most_processes = cell.limits.processes().saturating_mul(2).saturating_add(16);
        let own_limits =
            self.mount_proc(most_processes, cell.protects_writable).step("mount /proc")?;

        new_network().step("make a network namespace")?;
        let listeners = listen(&cell.ports)?;

        self.new_user_namespace(self.user)?;
        processes::lower_limit(Resource::Nproc, most_processes).step("limit processes")?;
        let deputy = own_limits.map(guard_removals).transpose()?.flatten();
        Ok(Confinement { slot, in_memory, listeners, deputy })
    }

    /// If asked, returns a writable handle on the limits of whichever user namespace uses it.
    fn mount_proc(&self, most_processes: u64, wants_limits: bool) -> io::Result<Option<File>> {
        // Relative paths go on leading to the template's read-only one.
        chdir(c"/proc")?;
        let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        mount(c"proc", c"/proc", c"proc", flags, None)?;
        let limits = wants_limits.then(|| File::open("/proc/sys/user")).transpose()?;
        if let Some(controls) = &self.kernel_controls {
            // Root is exempt from the limit on processes, but not from running out of numbers.
            if has_private_pid_max() {
                const RESERVED: u64 = 300;
                const HIGHEST: u64 = 1 << 22;
                let highest = most_processes.saturating_add(RESERVED).min(HIGHEST);
                set("/proc/sys/kernel/pid_max", &highest.to_string())?;
            }
            for name in controls {
                mount_bind_recursive(name, Path::new("/proc").join(name))?;
            }
        }
        chdir(c"/")?;
        Ok(limits)
    }
}

/// Where the deputy cannot work, because the kernel is older than 5.19 or something around the Runner
/// takes calls already, nested namespaces are forbidden instead.
fn guard_removals(own_limits: File) -> Result<Option<Deputy>, Fault> {
    if processes::in_child(|| Deputy::Removals.enforce().map(drop)).is_err() {
        openat(own_limits, c"max_user_namespaces", OFlags::WRONLY, Mode::empty())
            .and_then(|limit| rustix::io::write(limit, b"0"))
            .step("forbid nested namespaces")?;
        return Ok(None);
    }
    // The warden must see into its callers, but remove no more than they could.
    let (kept, none) = (CapabilitySet::SYS_PTRACE, CapabilitySet::empty());
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable: none })
        .step("drop privileges")?;
    Ok(Some(Deputy::Removals))
}

fn new_network() -> io::Result<()> {
    sys::unshare(UnshareFlags::NEWNET)?;
    sys::raise_loopback(rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?.as_fd())
}

/// Each folder is a mount of its own in a read-only one, so it cannot be moved or get a sibling.
fn mount_folders(slot: &OwnedFd, number: u64, inside: &Path) -> io::Result<()> {
    let (top, root) = (Path::new(INSIDE), PathBuf::from(number.to_string()));
    // A mount can be copied from only once it is attached. The next one covers it.
    attach(slot, top)?;
    fchdir(slot)?;
    mount_bind(".", top)?;
    for folder in Folder::ALL {
        mount_bind(folder.under(&root), folder.under(inside))?;
    }
    // The account's entry needs a path with no number in it.
    mount_bind(Folder::Home.under(&root), Folder::Home.under(top))?;
    sys::restrict_mount(CWD, Folder::Inputs.under(inside), READ_ONLY, Reach::Mount)?;
    sys::restrict_mount(CWD, top, READ_ONLY, Reach::Mount)
}

/// Returns where they are.
fn mount_in_memory(most_bytes: u64) -> io::Result<Vec<PathBuf>> {
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    // One may be missing, or hold something, where the machine's own folders are shown.
    let is_free =
        |target: &PathBuf| fs::read_dir(target).is_ok_and(|mut found| found.next().is_none());
    let mut mounted = Vec::from_iter(scratch().into_iter().filter(is_free));
    let options = CString::new(format!("mode=700,size={most_bytes}"))?;
    for target in &mounted {
        mount(c"tmpfs", target, c"tmpfs", flags, &*options)?;
    }
    match mount(c"mqueue", QUEUES, c"mqueue", flags, None) {
        // This kernel has no such queues.
        Err(Errno::NODEV) => {}
        done => done.map(|()| mounted.push(QUEUES.into()))?,
    }
    Ok(mounted)
}

/// The entries of `/proc` under which something of the whole machine can be written.
fn kernel_controls() -> io::Result<Vec<PathBuf>> {
    fn is_control(entry: &fs::DirEntry) -> bool {
        match entry.metadata() {
            Ok(found) if found.is_dir() => fs::read_dir(entry.path())
                .map_or(true, |entries| entries.flatten().any(|entry| is_control(&entry))),
            Ok(found) => found.is_file() && found.mode() & 0o222 != 0,
            Err(_) => false,
        }
    }
    let entries = fs::read_dir("/proc")?.collect::<io::Result<Vec<_>>>()?;
    let controls =
        entries.iter().filter(|entry| processes::pid_of(entry).is_none() && is_control(entry));
    Ok(controls.map(|entry| entry.file_name().into()).collect())
}

/// Before Linux 6.14, `pid_max` was one setting for the whole machine.
fn has_private_pid_max() -> bool {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let mut numbers = release.split(['.', '-']).map(|number| number.parse().unwrap_or(0u32));
    (numbers.next(), numbers.next()) >= (Some(6), Some(14))
}

fn set(path: &str, value: &str) -> io::Result<()> {
    File::options().write(true).open(path)?.write_all(value.as_bytes())
}
