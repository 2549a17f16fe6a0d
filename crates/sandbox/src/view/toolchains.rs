//! The installations behind the folders on `PATH`.
//!
//! Credentials lie beside programs (`~/.cargo/credentials.toml`, a prefix's `etc/npmrc`, a virtual
//! environment's `pip.conf`), so an installation is shown by its known parts and not as a whole.

use std::{
    collections::BTreeSet,
    env, fs,
    path::{Path, PathBuf},
};

use super::{
    layout::{Access, resolve},
    machine::{Machine, is_system},
    survey::{self, Finding, Stamps},
};

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// What stands beside `bin` in any prefix.
const PARTS: &[&str] = &["bin", "lib", "lib64", "libexec", "include", "share"];

/// More parts, for a prefix that has the first of them.
const KINDS: &[&[&str]] = &[
    &["pyvenv.cfg"],
    // conda
    &["ssl/cacert.pem", "ssl/cert.pem", "ssl/openssl.cnf", "x86_64-conda-linux-gnu", "etc/fonts"],
    // a JDK
    &["jmods", "release", "conf"],
    &["go.env", "VERSION", "pkg", "src"],
    // Homebrew
    &["Cellar", "opt", "etc/ca-certificates", "etc/openssl@3"],
    // Volta
    &["tools/image", "tools/user", "tools/shared", "layout.v4"],
    // Bun's global packages
    &["install/global/node_modules"],
];

/// In each version that a version manager holds.
const CREDENTIALS: &[&str] = &["pip.conf", "etc/npmrc", ".condarc"];

/// Variables that default to a folder under the real home.
const HOMES: &[(&str, &str)] = &[
    ("PYENV_ROOT", ".pyenv"),
    ("RBENV_ROOT", ".rbenv"),
    ("NODENV_ROOT", ".nodenv"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("MISE_DATA_DIR", ".local/share/mise"),
    ("VOLTA_HOME", ".volta"),
    ("PYTHONUSERBASE", ".local"),
];

/// Passed on when they name a folder that holds something on `PATH`.
const PREFIXES: &[&str] = &["VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT"];

const VERSION_CHOICES: &[&str] =
    &["PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION", "RUSTUP_TOOLCHAIN"];

pub(super) fn add(machine: &mut Machine) {
    let path = env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into());
    let folders: Vec<_> = env::split_paths(&path).filter(|folder| folder.is_absolute()).collect();
    let mut search = Search { machine, seen: BTreeSet::new() };
    for folder in &folders {
        search.add_path_folder(folder);
    }

    let chosen = |name: &str| env::var_os(name).map(PathBuf::from);
    let or_in_home = |name, default| chosen(name).or_else(|| Some(env::home_dir()?.join(default)));
    let mut variables: Vec<_> = (HOMES.iter().map(|&(name, home)| (name, or_in_home(name, home))))
        .chain(PREFIXES.iter().map(|&name| (name, chosen(name))))
        .filter_map(|(name, root)| Some((name, root?)))
        .filter(|(_, root)| folders.iter().any(|folder| folder.starts_with(root)))
        .collect();
    // Cargo's own home stays private: it has the credentials, and Cargo must write to it.
    if folders.iter().any(|folder| folder.join("rustup").exists())
        && let Some(root) = or_in_home("RUSTUP_HOME", ".rustup")
    {
        search.show(&root);
        variables.push(("RUSTUP_HOME", root));
    }
    variables.extend(VERSION_CHOICES.iter().filter_map(|&name| Some((name, chosen(name)?))));
    variables.extend(env::join_paths(folders).map(|path| ("PATH", path.into())));
    let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
    machine.environment.extend(variables);
}

struct Search<'a> {
    machine: &'a mut Machine,
    seen: BTreeSet<PathBuf>,
}

impl Search<'_> {
    /// The real path, unless there is none or it leads to a home, temp or system folder itself.
    fn reach(&mut self, path: &Path) -> Option<PathBuf> {
        let resolved = resolve(path).ok().filter(|found| !self.machine.is_shared(&found.real))?;
        Some(self.machine.draft.add_links(resolved))
    }

    fn show(&mut self, path: &Path) {
        if let Some(real) = self.reach(path) {
            self.machine.draft.set(&real, Access::Read);
        }
    }

    fn add_path_folder(&mut self, folder: &Path) {
        let Some(folder) = self.reach(folder) else { return };
        // The distribution's thousands of links stay within the system.
        if ["/usr/bin", "/usr/sbin"].iter().any(|system| folder == Path::new(system)) {
            return;
        }
        if !is_system(&folder) && !self.add_installation(&folder) {
            self.show(&folder);
            for (path, finding) in survey::walk(&folder, &[], &mut Stamps::default()) {
                if finding != Finding::Repository && !path.is_symlink() {
                    self.machine.draft.deny(&path);
                }
            }
        }
        self.follow_links(&folder);
    }

    /// npm, pipx, uv and virtual environments link to programs that are installed elsewhere.
    fn follow_links(&mut self, folder: &Path) {
        let mut links = Vec::new();
        // What cannot be listed has no links to follow.
        let _ = survey::list(folder, |entry, kind| {
            links.extend(kind.is_symlink().then(|| entry.path()))
        });
        for link in links.iter().filter(|link| is_program(link)) {
            if let Some(program) = self.reach(link)
                && let Some(folder) = program.parent().filter(|folder| !is_system(folder))
                && !self.add_installation(folder)
            {
                self.show(&program);
            }
        }
    }

    /// Returns whether the real folder belongs to an installation of a known shape.
    fn add_installation(&mut self, folder: &Path) -> bool {
        if let Some(packages) = folder.ancestors().filter(|up| up.ends_with("node_modules")).last()
        {
            self.show(packages);
            return true;
        }
        let is_known =
            ["bin", "sbin", "condabin", "shims"].iter().any(|name| folder.ends_with(name));
        let Some(prefix) = folder.parent().filter(|_| is_known) else { return false };
        if self.seen.insert(folder.to_owned()) {
            self.show(folder);
            if prefix.ends_with(".local") {
                // Its `share` holds the private data of every program.
                self.show(&prefix.join("lib"));
            } else if folder.ends_with("shims") {
                self.add_version_manager(prefix);
            } else if !self.machine.is_shared(prefix) {
                self.add_prefix(prefix);
            }
        }
        true
    }

    fn add_prefix(&mut self, prefix: &Path) {
        let kinds = KINDS.iter().filter(|parts| prefix.join(parts[0]).exists());
        for part in kinds.copied().flatten().chain(PARTS) {
            self.show(&prefix.join(part));
        }
        if let Ok(settings) = fs::read_to_string(prefix.join("pyvenv.cfg")) {
            let base = settings.lines().find_map(|line| line.strip_prefix("home = "));
            if let Some(base) = base.and_then(|base| self.reach(Path::new(base))) {
                self.add_installation(&base);
            }
        }
    }

    fn add_version_manager(&mut self, root: &Path) {
        if !["versions", "installs"].iter().any(|name| root.join(name).is_dir()) {
            return;
        }
        self.show(root);
        for version in fs::read_dir(root.join("versions")).into_iter().flatten().flatten() {
            for file in CREDENTIALS.iter().flat_map(|name| version.path().join(name).canonicalize())
            {
                self.machine.draft.deny(&file);
            }
        }
    }
}

fn is_program(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}
