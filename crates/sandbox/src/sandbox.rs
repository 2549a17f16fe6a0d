//! The Runner's side of the launcher: choosing a level, and having cells ready before they are wanted.

use std::{
    collections::VecDeque,
    fs::DirBuilder,
    io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::fs::DirBuilderExt,
    },
    path::PathBuf,
    process::Stdio,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use tokio::{process::Child, sync::Mutex as AsyncMutex};

use crate::{
    Cell, Error, LAUNCHER_ARGUMENT, Level, Policy,
    error::Step,
    remove_tree,
    view::{Machine, View},
    wire::{Channel, Greeting, Report, Request, Specification},
};

/// How many policies are kept prepared.
const MAX_PREPARED: usize = 8;
/// Making a cell takes longer than a trivial command runs, so one spare would not keep up.
const MAX_SPARES: usize = 3;

#[derive(Clone, Debug)]
pub struct Options {
    /// Without one, the best that the machine allows, but never [`Level::None`].
    pub level: Option<Level>,
    /// An executable that calls [`launcher_main`](crate::launcher_main). Cells can run it too.
    pub launcher: PathBuf,
    /// Where the cells' folders go. It belongs to this sandbox alone, which makes and removes it.
    pub cells: PathBuf,
}

pub struct Sandbox {
    shared: Arc<Shared>,
    launcher: AsyncMutex<Child>,
    fallback_reason: Option<String>,
    /// The most recently used comes last.
    prepared: AsyncMutex<Vec<Prepared>>,
}

pub(crate) struct Shared {
    pub level: Level,
    pub cells: PathBuf,
    pub machine: Arc<Machine>,
    /// Set when a command that could write to its workdir ends.
    pub has_written: AtomicBool,
    launcher: Channel,
    next_number: AtomicU64,
    retired: Mutex<Vec<Arc<Warden>>>,
}

/// The process that keeps one cell.
pub(crate) struct Warden {
    pub number: u64,
    pub channel: Channel,
}

/// What can be done for a policy ahead of time.
struct Prepared {
    policy: Policy,
    /// Absent at [`Level::None`].
    view: Option<View>,
    /// The mount namespace that cells copy, at [`Level::Full`].
    template: Option<OwnedFd>,
    spares: VecDeque<Warden>,
    uses: usize,
}

impl Sandbox {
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
        channel.send(&Greeting { level, cells: cells.clone().into() }, &[]).await?;
        let launcher = tokio::process::Command::new(&options.launcher)
            .arg(LAUNCHER_ARGUMENT)
            .env_clear()
            .current_dir("/")
            .stdin(theirs)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .step(format_args!("start {}", options.launcher.display()))?;
        let shared = Shared {
            level,
            cells,
            machine: Arc::new(Machine::survey(&options.launcher)),
            has_written: AtomicBool::new(false),
            launcher: channel,
            next_number: AtomicU64::new(0),
            retired: Mutex::default(),
        };
        let sandbox = Sandbox {
            shared: Arc::new(shared),
            launcher: AsyncMutex::new(launcher),
            fallback_reason: None,
            prepared: AsyncMutex::default(),
        };
        let Err(error) = sandbox.try_out().await else { return Ok(sandbox) };
        sandbox.shutdown().await;
        let reason = match error {
            Error::Setup { step, reason } => format!("could not {step}: {reason}"),
            other => other.to_string(),
        };
        Err(Error::Unavailable { level, reason })
    }

    /// Machines forbid namespaces in many ways, and at many steps: only a real cell tells.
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

    /// Makes a cell, whose staging has been written to from inside.
    pub async fn open(&self, policy: &Policy) -> Result<Cell, Error> {
        let warden = {
            let mut all = self.prepared.lock().await;
            if self.shared.has_written.swap(false, Ordering::SeqCst) {
                all.iter_mut().flat_map(|prepared| &mut prepared.view).for_each(View::distrust);
            }
            let known = all.iter().position(|prepared| prepared.policy == *policy);
            let mut prepared = self.refresh(policy, known.map(|index| all.remove(index))).await?;
            // A policy that is used only once gets no spare.
            while prepared.spares.len() <= prepared.uses.min(MAX_SPARES) {
                let spare = self.order_cell(&prepared).await?;
                prepared.spares.push_back(spare);
            }
            prepared.uses += 1;
            let warden = prepared.spares.pop_front();
            if all.len() == MAX_PREPARED {
                all.remove(0);
            }
            all.push(prepared);
            warden.ok_or(Error::Lost)?
        };
        Cell::new(self.shared.clone(), warden, policy.workdir_writable).await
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
                let channel = self.shared.request(&Request::Template, &[]).await?;
                channel.send(view.layout(), &[]).await?;
                Some(channel.ready().await?.pop().ok_or(Error::Lost)?)
            }
            _ => None,
        };
        Ok(Prepared { policy: policy.clone(), view, template, spares: VecDeque::new(), uses: 0 })
    }

    async fn look(&self, policy: &Policy) -> Result<Option<View>, Error> {
        if self.level() == Level::None {
            return Ok(None);
        }
        let (shared, policy) = (self.shared.clone(), policy.clone());
        let look = move || View::new(&shared.machine, &policy, &shared.cells);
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
        let number = self.shared.next_number.fetch_add(1, Ordering::Relaxed);
        let view = prepared.view.as_ref().filter(|_| self.level() == Level::Reduced);
        let (successor_to, network) = self.shared.take_vacated().unzip();
        let request = Request::Cell(Specification {
            number,
            successor_to,
            ports: prepared.policy.ports.clone(),
            limits: prepared.policy.limits,
            protects_writable: prepared
                .view
                .iter()
                .any(|view| view.layout().exception_to_writing().is_some()),
            layout: view.map(|view| view.layout().clone()),
        });
        let namespaces = prepared.template.iter().chain(network.iter().flatten());
        let namespaces = Vec::from_iter(namespaces.map(AsFd::as_fd));
        Ok(Warden { number, channel: self.shared.request(&request, &namespaces).await? })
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
    async fn request(
        &self,
        request: &Request,
        namespaces: &[BorrowedFd<'_>],
    ) -> Result<Channel, Error> {
        let (channel, theirs) = Channel::new()?;
        self.launcher.send(request, &[&[theirs.as_fd()], namespaces].concat()).await?;
        Ok(channel)
    }

    pub(crate) fn retire(&self, warden: Arc<Warden>) {
        warden.channel.hang_up();
        self.retired.lock().unwrap_or_else(PoisonError::into_inner).push(warden);
    }

    /// A finished cell, with its network namespace if it never used it. Making and removing that
    /// and the folders would cost more than all the rest of a trivial command.
    fn take_vacated(&self) -> Option<(u64, Vec<OwnedFd>)> {
        let mut vacated = None;
        self.retired.lock().unwrap_or_else(PoisonError::into_inner).retain(|warden| {
            while vacated.is_none() {
                match warden.channel.try_receive() {
                    Ok((Report::Vacated, network)) => {
                        vacated = Some((warden.number, network));
                        return false;
                    }
                    Ok(_) => {}
                    Err(error) => return error.kind() == io::ErrorKind::WouldBlock,
                }
            }
            true
        });
        vacated
    }
}
