//! The `full` level: a cell's own namespaces.
//!
//! They all belong to the launcher's user namespace, and the cell then moves into a user namespace
//! below that. So no privilege that it can gain there, by nesting further, applies to them.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::{DirBuilderExt, MetadataExt, symlink},
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, Mode, OFlags, openat},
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
    template::{READ_ONLY, WRITABLE, attach, copy_of, scratch},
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
        place: &Place,
        template: OwnedFd,
        network: Option<OwnedFd>,
    ) -> Result<Confinement, Fault> {
        let folder = copy_of(&place.outside, WRITABLE).step("mount the cell's folder")?;
        move_into_link_name_space(template.as_fd(), Some(LinkNameSpaceType::Mount))
            .step("enter the prepared mounts")?;
        sys::unshare(UnshareFlags::NEWNS | UnshareFlags::NEWIPC)
            .step("make mount and IPC namespaces")?;
        mount_folders(&folder, &place.inside).step("mount the cell's folders")?;
        let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
        mount(c"devpts", c"/dev/pts", c"devpts", flags, c"newinstance,ptmxmode=0666,mode=0620")
            .step("mount /dev/pts")?;

        // The warden reports a cell that passes its limit; this stops one that outruns the warden.
        let most_processes = cell.limits.processes().saturating_mul(2).saturating_add(16);
        let own_limits =
            self.mount_proc(most_processes, cell.protects_writable).step("mount /proc")?;

        enter_network(network).step("make a network namespace")?;
        let listeners = listen(&cell.ports)?;

        self.new_user_namespace(self.user)?;
        processes::lower_limit(Resource::Nproc, most_processes).step("limit processes")?;
        let deputy = own_limits.map(guard_removals).transpose()?.flatten();
        Ok(Confinement { folder, listeners, deputy })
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

fn enter_network(unused: Option<OwnedFd>) -> io::Result<()> {
    if let Some(unused) = unused {
        return Ok(move_into_link_name_space(unused.as_fd(), Some(LinkNameSpaceType::Network))?);
    }
    sys::unshare(UnshareFlags::NEWNET)?;
    sys::raise_loopback(rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?.as_fd())
}

/// This cell's network namespace, if it has no socket and has never carried a packet. A cell has no
/// privilege to change anything else in it, so once its processes are gone it is as good as new.
pub(super) fn unused_network() -> Option<File> {
    let sockets = fs::read_to_string("/proc/self/net/sockstat").ok()?;
    let interfaces = fs::read_to_string("/proc/self/net/dev").ok()?;
    let traffic = interfaces.lines().find_map(|line| line.trim_start().strip_prefix("lo:"))?;
    let is_unused = sockets.starts_with("sockets: used 0\n")
        && traffic.split_whitespace().all(|counter| counter == "0");
    File::open("/proc/self/ns/net").ok().filter(|_| is_unused)
}

/// Each folder is a mount of its own in a read-only one, so it cannot be moved or get a sibling.
fn mount_folders(folder: &OwnedFd, inside: &Path) -> io::Result<()> {
    let top = Path::new(INSIDE);
    // A mount can be copied from only once it is attached. The next one covers it.
    attach(folder, top)?;
    fchdir(folder)?;
    mount(c"tmpfs", top, c"tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=755")?;
    fs::create_dir(inside)?;
    for folder in Folder::ALL {
        let target = folder.under(inside);
        fs::create_dir(&target)?;
        mount_bind(folder.name(), &target)?;
    }
    sys::restrict_mount(CWD, Folder::Inputs.under(inside), READ_ONLY, Reach::Mount)?;
    symlink(Folder::Home.under(inside), Folder::Home.under(top))?;
    // One may be missing, or hold something, where the machine's own folders are shown.
    let is_free =
        |target: &&PathBuf| fs::read_dir(target).is_ok_and(|mut found| found.next().is_none());
    for (number, target) in scratch().iter().filter(is_free).enumerate() {
        let source = top.join(format!("scratch-{number}"));
        DirBuilder::new().mode(0o700).create(&source)?;
        mount_bind(source, target)?;
    }
    sys::restrict_mount(CWD, top, READ_ONLY, Reach::Mount)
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
