//! Which of the machine's files a cell sees. Both levels enforce the same [`Layout`].

mod layout;
mod machine;
mod survey;
mod toolchains;

use std::{
    fs,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

pub(crate) use self::{
    layout::{Access, Entry, Layout},
    machine::Machine,
};
use self::{
    layout::{Draft, Resolved, resolve},
    survey::{Finding, Stamps},
};
use crate::{Error, Policy, folder::INSIDE};

/// With no more stamps than this, they are checked before every cell.
const FEW_STAMPS: usize = 64;

/// A policy applied to the files as they were at one moment.
pub(crate) struct View {
    layout: Layout,
    stamps: Stamps,
    trusted_until: Option<Instant>,
}

impl View {
    pub(crate) fn new(
        machine: &Machine,
        policy: &Policy,
        cells: &Path,
        executable: &Path,
    ) -> Result<View, Error> {
        let start = Instant::now();
        let mut builder = Builder {
            machine,
            draft: machine.draft.clone(),
            stamps: Stamps::default(),
            hidden: vec![cells.to_owned()],
            untrusted: policy.untrusted.iter().flat_map(fs::canonicalize).collect(),
        };
        let workdir = policy.workdir.as_deref().map(|path| builder.locate(path)).transpose()?;
        for path in &policy.hidden {
            builder.stamps.watch_identity(path);
            builder.hidden.extend(path.canonicalize());
        }
        let mut kept = [&policy.protected[..], &policy.hidden].concat();
        if let Some(workdir) = &workdir {
            kept.extend(builder.add_workdir(workdir, policy.workdir_writable, cells)?);
        }
        for path in &policy.read {
            builder.add_readable(path, workdir.as_deref())?;
        }

        let Builder { mut draft, mut stamps, hidden, .. } = builder;
        // One that holds the workdir is covered only if more than the workdir is shown.
        for path in hidden.iter().filter(|path| Some(*path) != workdir.as_ref()) {
            draft.set(path, Access::Deny);
        }
        if policy.runs_sekisho {
            draft.set(executable, Access::Read);
        }
        draft.prune();
        if policy.workdir_writable {
            for path in &kept {
                stamps.watch_identity(path);
                draft.keep_in_place(path);
            }
        }
        for path in machine.draft.denied() {
            stamps.watch_identity(path);
        }
        let mut view = View { layout: draft.finish(), stamps, trusted_until: None };
        view.looked(start);
        Ok(view)
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Whether a new look would find the same. A large tree is checked only so often that the
    /// checks take a fiftieth of the time, but at least once a second.
    pub(crate) fn is_current(&mut self) -> bool {
        let start = Instant::now();
        if self.trusted_until.is_some_and(|until| start < until) {
            return true;
        }
        let current = self.stamps.hold();
        self.looked(start);
        current
    }

    fn looked(&mut self, start: Instant) {
        let pause = (start.elapsed() * 50).min(Duration::from_secs(1));
        self.trusted_until = (self.stamps.len() > FEW_STAMPS).then(|| Instant::now() + pause);
    }

    /// Has the next [`View::is_current`] really look.
    pub(crate) fn distrust(&mut self) {
        self.trusted_until = None;
    }
}

struct Builder<'a> {
    machine: &'a Machine,
    draft: Draft,
    stamps: Stamps,
    /// Real paths, both.
    hidden: Vec<PathBuf>,
    untrusted: Vec<PathBuf>,
}

impl Builder<'_> {
    /// The real path of something that must exist, which stays reachable by the given one.
    fn locate(&mut self, path: &Path) -> Result<PathBuf, Error> {
        self.stamps.watch_identity(path);
        let resolved = resolve(path).map_err(|error| refuse(path, error))?;
        if ["/proc", INSIDE].iter().any(|own| resolved.real.starts_with(own)) {
            return Err(refuse(path, "the sandbox has a folder of its own in that place"));
        }
        for folder in self.untrusted.iter().filter(|folder| !resolved.real.starts_with(folder)) {
            if let Some((link, _)) = resolved.links.iter().find(|(at, _)| at.starts_with(folder)) {
                let reason = format!(
                    "the link {} leads out of a writable folder; name its target if that is meant",
                    link.display()
                );
                return Err(refuse(path, reason));
            }
        }
        Ok(self.draft.add_links(resolved))
    }

    /// Returns what must stay in place in it.
    fn add_workdir(
        &mut self,
        workdir: &Path,
        writable: bool,
        cells: &Path,
    ) -> Result<Vec<PathBuf>, Error> {
        let is_hidden = self.hidden.iter().any(|path| path == workdir);
        if is_hidden && (writable || cells.starts_with(workdir)) {
            return Err(refuse(workdir, "it is also the state or output folder; move that one"));
        }
        if writable && self.machine.is_shared(workdir) {
            let reason = "a home, temp or system folder is never writable; use a folder under it";
            return Err(refuse(workdir, reason));
        }
        if self.machine.holds_home(workdir) {
            self.draft.set(workdir, Access::Empty);
            return Ok(Vec::new());
        }
        self.draft.set(workdir, if writable { Access::Write } else { Access::Read });
        let mut kept = Vec::new();
        for (path, finding) in survey::walk(workdir, &self.hidden, &mut self.stamps) {
            match finding {
                Finding::Repository => kept.push(path),
                Finding::Unsafe => self.draft.deny(&path),
                // `.env` may be a link to the file that holds the secrets.
                Finding::Secrets => match resolve(&path) {
                    Ok(Resolved { real, links }) if real.starts_with(workdir) => {
                        self.draft.deny(&real);
                        kept.extend((!links.is_empty()).then_some(path));
                    }
                    _ => {}
                },
            }
        }
        Ok(kept)
    }

    fn add_readable(&mut self, path: &Path, workdir: Option<&Path>) -> Result<(), Error> {
        let real = self.locate(path)?;
        let holds_workdir = |hidden: &Path| workdir.is_some_and(|dir| dir.starts_with(hidden));
        if self.hidden.iter().any(|hidden| real.starts_with(hidden) && !holds_workdir(hidden)) {
            return Err(refuse(path, "it lies in the state or output folder"));
        }
        if real == Path::new("/") || real == Path::new("/dev") {
            return Err(refuse(path, "name the files or folders in it that are needed"));
        }
        let kind = fs::metadata(&real).map_err(|error| refuse(path, error))?.file_type();
        if kind.is_socket() || kind.is_fifo() || kind.is_block_device() {
            return Err(refuse(path, "it is a socket, a pipe or a disk"));
        }
        if self.draft.get(&real) != Some(&Access::Write) {
            let is_device = kind.is_char_device();
            self.draft.set(&real, if is_device { Access::Device } else { Access::Read });
        }
        for (path, finding) in survey::walk(&real, &self.hidden, &mut self.stamps) {
            if finding == Finding::Unsafe {
                self.draft.deny(&path);
            }
        }
        Ok(())
    }
}

fn refuse(path: &Path, reason: impl ToString) -> Error {
    Error::Path { path: path.to_owned(), reason: reason.to_string() }
}
