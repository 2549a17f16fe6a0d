//! The `reduced` level: Landlock and seccomp, on the machine's own files and network.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath,
    Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
    make_bitflags,
};
use rustix::{
    fs::{FileType, fstat},
    thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs},
};

use super::{processes, seccomp, template::locate};
use crate::{
    Folder,
    error::{Fault, Step},
    sys,
    view::{Access, Layout},
};

/// The first version that confines TCP, from Linux 6.7.
const OLDEST: ABI = ABI::V4;
const NEWEST: ABI = ABI::V6;

const READ: BitFlags<AccessFs> = make_bitflags!(AccessFs::{Execute | ReadFile | ReadDir});
const DEVICE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | WriteFile | IoctlDev});

pub(super) fn check_kernel() -> Result<(), Fault> {
    let check = |version| match version >= OLDEST as _ {
        true => Ok(()),
        false => Err(io::Error::other("it needs Linux 6.7 or later")),
    };
    sys::landlock_version().and_then(check).step("use Landlock")?;
    // This fails where something around the Runner, such as a container manager, does so already.
    processes::in_child(|| {
        set_no_new_privs(true)?;
        seccomp::hand_over(&[libc::SYS_socket]).map(drop)
    })
    .step("take system calls over with seccomp")
}

/// Whether this kernel can keep a `reduced` cell from signalling the user's other processes.
pub fn reduced_confines_signals() -> bool {
    sys::landlock_version().is_ok_and(|version| version >= ABI::V6 as _)
}

pub(super) struct Rules {
    ruleset: RulesetCreated,
    /// Besides the cell's own folders, whose paths change while the rules stick to them.
    writable: Vec<PathBuf>,
}

impl Rules {
    pub(super) fn new(layout: &Layout, folder: &Path, ports: &[u16]) -> Result<Rules, Fault> {
        let ruleset = ruleset(ports).map_err(io::Error::other).step("use Landlock")?;
        let mut rules = Rules { ruleset, writable: Vec::new() };
        rules.allow_all(layout, folder).step("list what may be read")?;
        Ok(rules)
    }

    fn allow_all(&mut self, layout: &Layout, folder: &Path) -> io::Result<()> {
        for entry in layout.entries() {
            match entry.access {
                Access::Read => self.allow_around_denied(layout, entry.path())?,
                Access::Write => {
                    self.writable.push(entry.path().to_owned());
                    self.allow_writing(entry.path())?;
                }
                Access::Device => self.allow(entry.path(), DEVICE)?,
                Access::Deny | Access::Empty | Access::Link(_) => {}
            }
        }
        self.allow(&Folder::Inputs.under(folder), READ)?;
        for own in Folder::WRITABLE {
            self.allow_writing(&own.under(folder))?;
        }
        // Landlock itself keeps the environment, memory and descriptors of other processes closed.
        self.allow(Path::new("/proc"), READ)
    }

    fn allow_writing(&mut self, path: &Path) -> io::Result<()> {
        self.allow(path, AccessFs::from_all(NEWEST) & !(AccessFs::MakeChar | AccessFs::MakeBlock))
    }

    /// Landlock has no exceptions, so a folder with one in it is allowed entry by entry.
    fn allow_around_denied(&mut self, layout: &Layout, path: &Path) -> io::Result<()> {
        match layout.under(path).find(|entry| entry.access == Access::Deny) {
            None => self.allow(path, READ),
            Some(denied) if denied.path() == path => Ok(()),
            Some(_) => {
                self.allow(path, AccessFs::ReadDir.into())?;
                fs::read_dir(path)?
                    .try_for_each(|entry| self.allow_around_denied(layout, &entry?.path()))
            }
        }
    }

    fn allow(&mut self, path: &Path, access: BitFlags<AccessFs>) -> io::Result<()> {
        let file = match locate(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            file => file?,
        };
        let access = match FileType::from_raw_mode(fstat(&file)?.st_mode) {
            FileType::Symlink => return Ok(()),
            FileType::Directory => access,
            _ => access & AccessFs::from_file(NEWEST),
        };
        (&mut self.ruleset).add_rule(PathBeneath::new(file, access)).map_err(io::Error::other)?;
        Ok(())
    }

    /// Confines this process for good.
    pub(super) fn enforce(&self) -> io::Result<()> {
        let status = self.ruleset.try_clone()?.restrict_self().map_err(io::Error::other)?;
        if status.ruleset == RulesetStatus::NotEnforced {
            return Err(io::ErrorKind::Unsupported.into());
        }
        seccomp::install(seccomp::without_namespaces())
    }

    pub(super) fn writable(&self, root: &Path) -> Vec<PathBuf> {
        [&self.writable[..], &Folder::WRITABLE.map(|own| own.under(root))].concat()
    }
}

/// With `no_new_privs` set, root does not get them back by starting a program.
pub(super) fn drop_privileges() -> Result<(), Fault> {
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })
        .step("drop privileges")
}

fn ruleset(ports: &[u16]) -> Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(OLDEST))?
        .handle_access(AccessNet::from_all(OLDEST))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?
        .add_rules(ports.iter().map(|&port| Ok(NetPort::new(port, AccessNet::ConnectTcp))))
}
