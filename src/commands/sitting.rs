//! What the commands that make a run go have in common.

use std::{
    io::{self, IsTerminal},
    num::NonZeroUsize,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use sekisho_engine::{Choice, Decision, Run, TaskState};
use sekisho_protocol::RunStatus;
use sekisho_runner::{Error, Options, Role, Runner, Store, run_json};
use sekisho_sandbox::Level;
use sekisho_testing::Recorder;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::{
    error::{Result, exit_code},
    ui::{self, closing::closing, progress::Progress, question, text::counted},
};

#[derive(clap::Args, Default)]
#[group(skip)]
pub(super) struct Sitting {
    /// How many jobs may run at once [default: 8, or the largest `parallel`]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    sandbox: SandboxChoice,
    /// Print how the run ended as JSON
    #[arg(long)]
    pub(super) json: bool,
    /// Print no progress
    #[arg(long, short)]
    quiet: bool,
    /// Leave questions in the inbox, even on a terminal
    #[arg(long)]
    no_input: bool,
    /// Keep the model traffic in this file, for a test's `replay`
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Leave the run to the workers, and print its id
    #[arg(long, short, conflicts_with = "record")]
    pub(super) detach: bool,
    /// The job's streams are ours, so we keep quiet unless it fails.
    #[arg(skip)]
    pub(super) share_streams: bool,
}

#[derive(Clone, Copy, Default, clap::Args)]
#[group(skip)]
pub(super) struct SandboxChoice {
    /// How jobs are confined; `auto` never picks `none`
    #[arg(long, env = "SEKISHO_SANDBOX", default_value = "auto", ignore_case = true)]
    sandbox: LevelName,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum LevelName {
    #[default]
    Auto,
    Full,
    Reduced,
    None,
}

impl SandboxChoice {
    pub(super) fn level(self) -> Option<Level> {
        match self.sandbox {
            LevelName::Auto => None,
            LevelName::Full => Some(Level::Full),
            LevelName::Reduced => Some(Level::Reduced),
            LevelName::None => Some(Level::None),
        }
    }
}

impl Sitting {
    /// Does `work`, asks the questions that it leaves if someone is there, and reports the end.
    pub(super) fn hold(
        &self,
        store: &mut Store,
        work: impl FnOnce(&mut Runner) -> std::result::Result<Run, Error>,
    ) -> Result {
        let cancel = cancel_on_signal()?;
        let recorder = self.record.as_deref().map(Recorder::new).transpose()?.map(Arc::new);
        let mut run = self.sit(store, &cancel, recorder.as_ref(), work)?;
        let may_ask =
            !self.no_input && !self.json && io::stdin().is_terminal() && io::stderr().is_terminal();
        while may_ask && run.status == RunStatus::Waiting {
            // With the flag already set, Ctrl-C ends this process and leaves the run waiting.
            cancel.store(true, Ordering::Relaxed);
            let Some(decision) = first_answer(store, &run)? else { break };
            cancel.store(false, Ordering::Relaxed);
            match self
                .sit(store, &cancel, recorder.as_ref(), |runner| runner.decide(&run, decision))
            {
                Err(Error::Unfit { why, .. }) => ui::say(why),
                next => run = next?,
            }
            run = store.load(run.id)?;
        }

        let is_routine =
            self.share_streams && run.status == RunStatus::Succeeded && run.out.is_none();
        if !is_routine {
            ui::say(closing(&run));
        }
        let printed = match &run.out {
            _ if self.json => ui::print_json([run_json(&run)]),
            _ if self.detach => ui::print(run.id),
            Some(out) if !self.share_streams && !io::stdout().is_terminal() => ui::print(out),
            _ => Ok(()),
        };
        // Whether a detached run meets its first question at once or later makes no difference.
        let goes_on = self.detach && run.status == RunStatus::Waiting;
        let status = if goes_on { RunStatus::Running } else { run.status };
        // A closed pipe must not turn a failed run into exit 0.
        ui::unless_closed(printed)?;
        Ok(exit_code(status))
    }

    fn sit(
        &self,
        store: &mut Store,
        cancel: &Arc<AtomicBool>,
        recorder: Option<&Arc<Recorder>>,
        work: impl FnOnce(&mut Runner) -> std::result::Result<Run, Error>,
    ) -> std::result::Result<Run, Error> {
        let run = self.with_runner(store, cancel, |runner| {
            runner.options.wiretap = recorder.map(|recorder| recorder.clone() as _);
            work(runner)
        })?;
        if let Some((recorder, path)) = recorder.zip(self.record.as_ref()) {
            ui::say(match recorder.save(&run)? {
                0 => format!("no model replied, so nothing was added to {}", path.display()),
                sends => format!("recorded {} in {}", counted(sends, "request"), path.display()),
            });
        }
        Ok(run)
    }

    pub(super) fn with_runner<T>(
        &self,
        store: &mut Store,
        cancel: &Arc<AtomicBool>,
        work: impl FnOnce(&mut Runner) -> T,
    ) -> T {
        let sandbox = self.sandbox.level();
        let (slots, share_streams) = (self.jobs.map(NonZeroUsize::get), self.share_streams);
        let role = if self.detach { Role::Detach } else { Role::Attend };
        let (cancel, trace) = (cancel.clone(), sekisho_telemetry::inherited());
        let options =
            Options { sandbox, slots, share_streams, cancel, trace, role, ..Options::default() };
        work(&mut Runner {
            store,
            options,
            observer: &mut Progress::new(self.quiet || share_streams),
        })
    }
}

/// The first signal sets the flag, and one that finds it set ends the process.
pub(super) fn cancel_on_signal() -> io::Result<Arc<AtomicBool>> {
    let cancel = Arc::<AtomicBool>::default();
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, 130, cancel.clone())?;
        signal_hook::flag::register(signal, cancel.clone())?;
    }
    Ok(cancel)
}

fn first_answer(store: &Store, run: &Run) -> Result<Option<Decision>> {
    for task in run.tasks() {
        if let Some(choice) = question::ask(store, task)? {
            return Ok(Some(decision(task, choice)));
        }
    }
    Ok(None)
}

pub(super) fn decision(task: &TaskState, choice: Choice) -> Decision {
    let user = ["USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    Decision {
        task: task.name.clone(),
        on: task.occasion(),
        by: user.unwrap_or_else(|| "a person".to_owned()),
        choice,
    }
}
