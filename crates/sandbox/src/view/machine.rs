//! What every cell is shown of this machine.

use std::{
    env,
    ffi::OsString,
    fs,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
};

use super::{
    layout::{Access, Draft, resolve},
    survey, toolchains,
};

const PROGRAMS: &[&str] =
    &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store"];
const SETTINGS: &str = "/etc";
/// Programs read the number of processors here.
const PROCESSORS: &str = "/sys/devices/system/cpu";
/// No cell has a controlling terminal, so `/dev/tty` leads nowhere; nested sandboxes expect it.
const DEVICES: &[&str] =
    &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const TEMP_FOLDERS: &[&str] = &["/tmp", "/var/tmp", "/dev/shm"];

#[derive(Default)]
pub(crate) struct Machine {
    pub environment: Vec<(String, OsString)>,
    pub(super) draft: Draft,
    /// Real paths: what `HOME` names, and the account's own.
    homes: Vec<PathBuf>,
    temp_folders: Vec<PathBuf>,
}

impl Machine {
    /// The system's folders and devices, with nothing in them covered yet: run no command on this.
    pub(crate) fn bare() -> Machine {
        let homes = [env::home_dir(), account_home()].into_iter().flatten();
        let temp_folders = TEMP_FOLDERS.iter().map(PathBuf::from).chain([env::temp_dir()]);
        let mut machine = Machine {
            environment: locale(),
            homes: homes.flat_map(fs::canonicalize).collect(),
            temp_folders: temp_folders.flat_map(fs::canonicalize).collect(),
            ..Machine::default()
        };
        for path in PROGRAMS.iter().chain(&[SETTINGS, PROCESSORS]) {
            machine.show(Path::new(path), Access::Read);
        }
        for path in DEVICES {
            machine.show(Path::new(path), Access::Device);
        }
        machine.show(Path::new("/tmp"), Access::Empty);
        machine
    }

    pub(crate) fn survey(executable: &Path) -> Machine {
        let mut machine = Machine::bare();
        machine.show(executable, Access::Read);
        machine.deny_private(Path::new(SETTINGS));
        toolchains::add(&mut machine);
        machine
    }

    /// Does nothing if the path does not exist.
    pub(super) fn show(&mut self, path: &Path, access: Access) {
        if let Ok(resolved) = resolve(path) {
            let real = self.draft.add_links(resolved);
            self.draft.set(&real, access);
        }
    }

    /// A setting is public if every user can read it. Root, above all, can read more.
    fn deny_private(&mut self, settings: &Path) {
        let mut pending = Vec::from_iter(fs::canonicalize(settings));
        while let Some(folder) = pending.pop() {
            let listed = survey::list(&folder, |entry, kind| {
                if kind.is_symlink() {
                    return;
                }
                let path = entry.path();
                let is_public = entry.metadata().is_ok_and(|found| found.mode() & 0o004 != 0);
                if !is_public || kind.is_socket() || kind.is_fifo() {
                    if rustix::fs::access(&path, rustix::fs::Access::READ_OK).is_ok() {
                        self.draft.deny(&path);
                    }
                } else if kind.is_dir() {
                    pending.push(path);
                }
            });
            if listed.is_err() {
                self.draft.deny(&folder);
            }
        }
    }

    pub(super) fn holds_home(&self, real: &Path) -> bool {
        real.parent().is_none() || self.homes.iter().any(|home| home.starts_with(real))
    }

    /// Whether a folder is, or holds, one that serves much more than one piece of work.
    pub(super) fn is_shared(&self, real: &Path) -> bool {
        self.holds_home(real)
            || self.temp_folders.iter().any(|folder| folder.starts_with(real))
            || PROGRAMS.iter().chain(&[SETTINGS]).any(|folder| Path::new(folder).starts_with(real))
    }
}

pub(super) fn is_system(real: &Path) -> bool {
    PROGRAMS.iter().chain(&[SETTINGS]).any(|folder| real.starts_with(folder))
}

fn locale() -> Vec<(String, OsString)> {
    let is_locale =
        |name: &str| name.starts_with("LC_") || ["LANG", "LANGUAGE", "TZ"].contains(&name);
    let named = env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    named.filter(|(name, _)| is_locale(name)).collect()
}

fn account_home() -> Option<PathBuf> {
    let user = rustix::process::getuid().as_raw().to_string();
    fs::read_to_string("/etc/passwd").ok()?.lines().find_map(|line| {
        match line.split(':').collect::<Vec<_>>()[..] {
            [_, _, id, _, _, home, _] if id == user => Some(home.into()),
            _ => None,
        }
    })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn only_settings_that_everyone_can_read_are_public() {
        let scratch = tempfile::tempdir().unwrap();
        let etc = scratch.path().canonicalize().unwrap();
        for folder in ["open", "closed"] {
            fs::create_dir(etc.join(folder)).unwrap();
        }
        for file in ["open/hosts", "open/shadow", "closed/key"] {
            fs::write(etc.join(file), "").unwrap();
        }
        for (path, mode) in
            [("open", 0o755), ("open/hosts", 0o644), ("open/shadow", 0o640), ("closed", 0o750)]
        {
            fs::set_permissions(etc.join(path), fs::Permissions::from_mode(mode)).unwrap();
        }

        let mut machine = Machine::default();
        machine.deny_private(&etc);

        assert!(machine.draft.denied().eq(&[etc.join("closed"), etc.join("open/shadow")]));
    }
}
