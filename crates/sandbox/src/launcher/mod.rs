//! The small process from which every cell is made, and the processes that it makes.
//!
//! Copying the Runner would be slow, unsafe among its threads, and would copy its keys. The launcher
//! is a fresh start of the same executable with one thread and an empty environment.

mod command;
mod deputy;
mod folders;
mod full;
mod processes;
mod reduced;
mod renewal;
mod seccomp;
mod template;
mod warden;

use std::{
    collections::HashMap,
    io,
    os::fd::{AsFd, OwnedFd},
    path::PathBuf,
};

use rustix::{
    process::{
        Pid, Resource, Rlimit, Signal, WaitOptions, getrlimit, kill_process, setrlimit, waitpid,
    },
    thread::UnshareFlags,
};

pub use self::reduced::reduced_confines_signals;
use crate::{
    Level,
    error::{Fault, Step},
    folder::slot,
    remove_tree, sys,
    wire::{self, Greeting, Report, Request},
};

/// The first argument with which the executable must call [`launcher_main`].
pub const LAUNCHER_ARGUMENT: &str = "--sandbox-launcher";

/// Serves the [`Sandbox`](crate::Sandbox) that started this process. Call it before any thread is
/// started or any file is opened.
pub fn launcher_main() -> ! {
    let runner = rustix::stdio::stdin();
    let Ok((Greeting { level, cells, open_files }, _)) = wire::receive(runner) else {
        sys::exit(2)
    };
    let cells = PathBuf::from(cells);
    match Launcher::new(level, cells.clone(), open_files) {
        Ok(mut launcher) => {
            report(runner, Report::Ready);
            while let Ok((request, descriptors)) = wire::receive(runner) {
                launcher.serve(request, descriptors);
                launcher.tidy();
            }
            launcher.dismiss_wardens();
        }
        Err(fault) => report(runner, Report::Failed(fault)),
    }
    // The Runner has finished, or has been killed.
    processes::kill_all(|_, _| {});
    sys::exit(remove_tree(cells).is_err().into())
}

struct Launcher {
    level: Level,
    cells: PathBuf,
    /// Present at `full`.
    namespaces: Option<full::Namespaces>,
    /// The first number of the cell that each warden keeps.
    wardens: HashMap<Pid, u64>,
}

impl Launcher {
    fn new(level: Level, cells: PathBuf, open_files: Option<u64>) -> Result<Launcher, Fault> {
        // The kernel has named it `exe`, after the path that it was started by.
        rustix::thread::set_name(c"sekisho").step("name the launcher")?;
        setrlimit(Resource::Nofile, Rlimit { current: open_files, ..getrlimit(Resource::Nofile) })
            .step("limit open files")?;
        if level != Level::None {
            sys::forget_inheritance().step("close inherited descriptors")?;
        }
        // No terminal to read or to type into, and its Ctrl-C is for the Runner alone.
        rustix::process::setsid().step("leave the terminal")?;
        processes::adopt_orphans()?;
        // A core dump would be written, or handed to a program, outside the cell.
        processes::lower_limit(Resource::Core, 0).step("turn core dumps off")?;
        let namespaces = match level {
            Level::Full => Some(full::Namespaces::enter()?),
            Level::Reduced => {
                reduced::check_kernel().and_then(|()| reduced::drop_privileges()).map(|()| None)?
            }
            Level::None => None,
        };
        if level != Level::None {
            // Installed once here, it is inherited by every cell for nothing.
            seccomp::install(seccomp::everywhere()).step("install a seccomp filter")?;
        }
        Ok(Launcher { level, cells, namespaces, wardens: HashMap::new() })
    }

    fn serve(&mut self, request: Request, descriptors: Vec<OwnedFd>) {
        let mut descriptors = descriptors.into_iter();
        let Some(channel) = descriptors.next() else { return };
        let namespaces = match (&request, self.level) {
            (Request::Cell(_), Level::Full) => UnshareFlags::NEWPID,
            _ => UnshareFlags::empty(),
        };
        let child = || {
            // The Runner must see the end of the launcher's channel when the launcher ends.
            let done = rustix::stdio::dup2_stdin(rustix::stdio::stdout())
                .step("close the launcher's channel")
                .and_then(|()| match &request {
                    Request::Template => template::serve(channel.as_fd()),
                    Request::Cell(cell) => warden::serve(self, cell, &channel, descriptors.next()),
                });
            done.map_or_else(|fault| report(&channel, Report::Failed(fault)), drop);
            0
        };
        match (sys::fork(namespaces, child).step("start a process"), request) {
            (Ok(warden), Request::Cell(cell)) => drop(self.wardens.insert(warden, cell.number)),
            (Ok(_), Request::Template) => {}
            (Err(fault), _) => report(&channel, Report::Failed(fault)),
        }
    }

    /// This mostly spares the search of `/proc` for what is left.
    fn dismiss_wardens(&self) {
        // A number cannot pass to a stranger before it is collected here.
        self.wardens.keys().for_each(|&warden| _ = kill_process(warden, Signal::KILL));
        self.wardens.keys().for_each(|&warden| _ = waitpid(Some(warden), WaitOptions::empty()));
    }

    /// A warden empties its folders, but at `full` it cannot reach the one above them.
    fn tidy(&mut self) {
        processes::reap(|process, _| {
            if let Some(number) = self.wardens.remove(&process) {
                // What stays goes with all the cells.
                let _ = remove_tree(slot(&self.cells, number));
            }
        });
    }
}

fn report(channel: impl AsFd, report: Report) {
    // If nobody listens any more, the next attempt to receive says so.
    let _: io::Result<()> = wire::send(channel, &report, &[]);
}
