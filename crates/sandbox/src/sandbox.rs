//! The Runner's side of the launcher: choosing a level, and having cells ready before they are wanted.

use std::{
    collections::VecDeque,
    fs::DirBuilder,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::fs::DirBuilderExt,
    },
    path::PathBuf,
    process::Stdio,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use rustix::process::{Resource, getrlimit};
use tokio::{
    process::Child,
    sync::{MappedMutexGuard, Mutex, MutexGuard, mpsc},
    time::timeout,
};

use crate::{
    Cell, Error, LAUNCHER_ARGUMENT, Level, Policy,
    cell::Warden,
    error::Step,
    executable::{self, Executable},
    folder::slot,
    remove_tree,
    view::{Machine, View},
    wire::{Channel, Greeting, Request, Specification},
};

/// How many policies are kept prepared.
const MAX_PREPARED: usize = 8;
/// Making a cell takes longer than a trivial command runs, so one spare would not keep up.
const MAX_SPARES: usize = 3;
/// A cell that takes longer to renew has much to delete, and a new one is ready sooner.
const RENEWAL_PATIENCE: Duration = Duration::from_millis(5);

/// The limit that commands get. The Runner may raise its own once its first sandbox has started.
static OPEN_FILES: LazyLock<Option<u64>> = LazyLock::new(|| getrlimit(Resource::Nofile).current);

#[derive(Clone, Debug)]
pub struct Options {
    /// Without one, the best that the machine allows, but never [`Level::None`].
    pub level: Option<Level>,
    /// Where the cells' folders go. It belongs to this sandbox alone, which makes and removes it.
    pub cells: PathBuf,
}

pub struct Sandbox {
    shared: Arc<Shared>,
    launcher: Mutex<Child>,
    fallback_reason: Option<String>,
    /// The most recently used comes last.
    prepared: Mutex<Vec<Prepared>>,
}

pub(crate) struct Shared {
    pub level: Level,
    pub cells: PathBuf,
    pub machine: Machine,
    /// Set when a command that could write to its workdir ends.
    pub has_written: AtomicBool,
    executable: Executable,
    launcher: Channel,
    next_number: AtomicU64,
}

/// What can be done for a policy ahead of time.
struct Prepared {
    policy: Policy,
    /// Absent at [`Level::None`].
    view: Option<View>,
    /// The mount namespace that cells copy, at [`Level::Full`].
    template: Option<OwnedFd>,
    spares: VecDeque<Warden>,
    /// How many new cells have been taken.
    uses: usize,
    /// Wardens come back here when their cells are dropped, with a renewal under way.
    returns: (mpsc::UnboundedSender<Warden>, mpsc::UnboundedReceiver<Warden>),
}

impl Sandbox {
    /// Starts this process's own program again, which must then call
    /// [`launcher_main`](crate::launcher_main).
    pub async fn start(options: Options) -> Result<Sandbox, Error> {
        if let Some(level) = options.level {
            return Sandbox::start_at(level, &options).await;
        }
        let no_full = match Sandbox::start_at(Level::Full, &options).await {
            Err(Error::Unavailable { reason, .. }) => reason,
            other => return other,
        };
        match Sandbox::start_at(Level::Reduced, &options).await {
            Ok(sandbox) => Ok(Sandbox { fallback_reason: Some(no_full), ..sandbox }),
            Err(Error::Unavailable { reason, .. }) => Err(Error::Unavailable {
                level: Level::Full,
                reason: format!("{no_full}; nor is `reduced`: {reason}"),
            }),
            Err(other) => Err(other),
        }
    }

    async fn start_at(level: Level, options: &Options) -> Result<Sandbox, Error> {
        let cells = &options.cells;
        let cells = remove_tree(cells)
            .and_then(|()| DirBuilder::new().recursive(true).mode(0o700).create(cells))
            .and_then(|()| cells.canonicalize())
            .step(format_args!("make {}", cells.display()))?;
        let (channel, theirs) = Channel::new()?;
        let greeting = Greeting { level, cells: cells.clone().into(), open_files: *OPEN_FILES };
        channel.send(&greeting, &[]).await?;
        let executable = Executable::find().step("find Sekisho's own executable")?;
        let launcher = tokio::process::Command::new(executable::RUNNING)
            .arg0(&executable.installed)
            .arg(LAUNCHER_ARGUMENT)
            .env_clear()
            .current_dir("/")
            .stdin(theirs)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .step(format_args!("start {}", executable.installed.display()))?;
        let installed = executable.installed.clone();
        let survey = tokio::task::spawn_blocking(move || Machine::survey(&installed));
        let shared = Shared {
            level,
            cells,
            machine: Machine::bare(),
            has_written: AtomicBool::new(false),
            executable,
            launcher: channel,
            next_number: AtomicU64::new(0),
        };
        let mut sandbox = Sandbox {
            shared: Arc::new(shared),
            launcher: Mutex::new(launcher),
            fallback_reason: None,
            prepared: Mutex::default(),
        };
        let Err(error) = sandbox.try_out().await else {
            sandbox.prepared.get_mut().clear();
            // The trial's cell is gone, so nothing else holds it.
            Arc::get_mut(&mut sandbox.shared).ok_or(Error::Lost)?.machine =
                survey.await.map_err(|_| Error::Lost)?;
            return Ok(sandbox);
        };
        sandbox.shutdown().await;
        let reason = match error {
            Error::Setup { step, reason } => format!("could not {step}: {reason}"),
            other => other.to_string(),
        };
        Err(Error::Unavailable { level, reason })
    }

    /// Machines forbid namespaces in many ways, and at many steps: only a real cell tells. It runs
    /// nothing, so it need not wait for the survey.
    async fn try_out(&self) -> Result<(), Error> {
        self.shared.launcher.ready().await?;
        if self.level() != Level::None {
            self.open(&Policy::default()).await?;
        }
        Ok(())
    }

    pub fn level(&self) -> Level {
        self.shared.level
    }

    /// What every command is given, unless it overrides it.
    pub fn environment(&self) -> &[(String, std::ffi::OsString)] {
        &self.shared.machine.environment
    }

    /// Why `full` was not available, if the level was left open and is `reduced`.
    pub fn fallback_reason(&self) -> Option<&str> {
        self.fallback_reason.as_deref()
    }

    /// A cell with empty folders, whose staging has been written to from inside.
    pub async fn open(&self, policy: &Policy) -> Result<Cell, Error> {
        if policy.runs_sekisho {
            self.secure_executable().await?;
        }
        let executable = self.shared.executable.path();
        let (used, back) = {
            let mut prepared = self.prepare(policy).await?;
            (prepared.returns.1.try_recv(), prepared.returns.0.clone())
        };
        let open = |warden, back| Cell::new(self.shared.clone(), warden, policy, executable, back);
        if let Ok(used) = used
            && let Ok(Ok(cell)) = timeout(RENEWAL_PATIENCE, open(used, back)).await
        {
            return Ok(cell);
        }
        let mut prepared = self.prepare(policy).await?;
        // A policy that needs only one cell gets no spare.
        while prepared.spares.len() <= prepared.uses.min(MAX_SPARES) {
            let spare = self.order_cell(&prepared).await?;
            prepared.spares.push_back(spare);
        }
        prepared.uses += 1;
        let (spare, back) = (prepared.spares.pop_front(), prepared.returns.0.clone());
        drop(prepared);
        open(spare.ok_or(Error::Lost)?, back).await
    }

    /// Jobs must speak to the Runner in its own version, so after an upgrade they get a copy of that.
    async fn secure_executable(&self) -> Result<(), Error> {
        let (mut prepared, Shared { executable, cells, .. }) =
            (self.prepared.lock().await, &*self.shared);
        if executable.needs_copy() {
            executable.copy_to(cells).step("copy Sekisho's executable, which was replaced")?;
            prepared.clear();
        }
        Ok(())
    }

    async fn prepare(&self, policy: &Policy) -> Result<MappedMutexGuard<'_, Prepared>, Error> {
        let mut all = self.prepared.lock().await;
        if self.shared.has_written.swap(false, Ordering::SeqCst) {
            all.iter_mut().flat_map(|prepared| &mut prepared.view).for_each(View::distrust);
        }
        let known = all.iter().position(|prepared| prepared.policy == *policy);
        let prepared = self.refresh(policy, known.map(|index| all.remove(index))).await?;
        if all.len() == MAX_PREPARED {
            all.remove(0);
        }
        Ok(MutexGuard::map(all, |all| all.push_mut(prepared)))
    }

    /// Keeps what was prepared for as long as it fits the files as they are now.
    async fn refresh(&self, policy: &Policy, mut old: Option<Prepared>) -> Result<Prepared, Error> {
        if let Some(current) = old.take_if(|old| old.view.as_mut().is_none_or(View::is_current)) {
            return Ok(current);
        }
        let view = self.look(policy).await?;
        // At `reduced`, a spare's rules may name the very files that have changed.
        if let Some(old) = old.filter(|_| self.level() == Level::Full)
            && old.view.as_ref().map(View::layout) == view.as_ref().map(View::layout)
        {
            return Ok(Prepared { view, ..old });
        }
        let template = match (&view, self.level()) {
            (Some(view), Level::Full) => {
                let channel = self.shared.request(&Request::Template, None).await?;
                channel.send(view.layout(), &[]).await?;
                Some(channel.ready().await?.pop().ok_or(Error::Lost)?)
            }
            _ => None,
        };
        let (spares, returns) = (VecDeque::new(), mpsc::unbounded_channel());
        Ok(Prepared { policy: policy.clone(), view, template, spares, uses: 0, returns })
    }

    async fn look(&self, policy: &Policy) -> Result<Option<View>, Error> {
        if self.level() == Level::None {
            return Ok(None);
        }
        let (shared, policy) = (self.shared.clone(), policy.clone());
        let look =
            move || View::new(&shared.machine, &policy, &shared.cells, shared.executable.path());
        let view = tokio::task::spawn_blocking(look).await.map_err(|_| Error::Lost)??;
        if self.level() == Level::Reduced
            && let Some(path) = view.layout().exception_to_writing()
        {
            let needs = format!(
                "writing to a folder that holds {}, which must stay as it is (move that out, or use a subfolder or a clone),",
                path.display()
            );
            return Err(Error::NeedsFull { needs });
        }
        Ok(Some(view))
    }

    async fn order_cell(&self, prepared: &Prepared) -> Result<Warden, Error> {
        let number = self.shared.next_number();
        let view = prepared.view.as_ref().filter(|_| self.level() == Level::Reduced);
        let request = Request::Cell(Specification {
            number,
            ports: prepared.policy.ports.clone(),
            limits: prepared.policy.limits,
            protects_writable: prepared
                .view
                .iter()
                .any(|view| view.layout().exception_to_writing().is_some()),
            layout: view.map(|view| view.layout().clone()),
        });
        let template = prepared.template.as_ref().map(AsFd::as_fd);
        let channel = self.shared.request(&request, template).await?;
        Ok(Warden {
            slot: slot(&self.shared.cells, number),
            number,
            channel,
            kept_inputs: Vec::new(),
        })
    }

    /// Returns once no process and no folder of any cell is left.
    ///
    /// The launcher does the same when the sandbox is dropped, or this process is killed.
    pub async fn shutdown(&self) {
        self.shared.launcher.hang_up();
        self.prepared.lock().await.clear();
        // An error means that it has been waited for already.
        let _ = self.launcher.lock().await.wait().await;
    }
}

impl Shared {
    pub(crate) fn next_number(&self) -> u64 {
        self.next_number.fetch_add(1, Ordering::Relaxed)
    }

    async fn request(
        &self,
        request: &Request,
        template: Option<BorrowedFd<'_>>,
    ) -> Result<Channel, Error> {
        let (channel, theirs) = Channel::new()?;
        self.launcher.send(request, &[&[theirs.as_fd()], template.as_slice()].concat()).await?;
        Ok(channel)
    }
}
