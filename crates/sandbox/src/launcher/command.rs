//! Starting a command, and saying exactly why it would not start.

use std::{
    env,
    ffi::OsStr,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::{ffi::OsStrExt, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
};

use rustix::{fs::Access, io::Errno, process::Pid};

use super::deputy::Deputy;
use crate::{
    error::{Fault, Step},
    sys,
    wire::{self, Invocation},
};

pub(super) struct Started {
    pub pid: Pid,
    /// The calls that it and its descendants hand over to the deputy.
    pub calls: Option<OwnedFd>,
}

pub(super) fn start(
    Invocation { argv, env, cwd }: Invocation,
    streams: Vec<OwnedFd>,
    deputy: Option<Arc<Deputy>>,
) -> Result<Started, Fault> {
    env::set_current_dir(&cwd).step(format_args!("enter {}", cwd.display()))?;
    let name = argv.first().map_or(OsStr::new(""), |name| name);
    let program = || name.to_string_lossy().into_owned();
    let search_path = env.iter().rfind(|(name, _)| name == "PATH").map(|(_, value)| &**value);
    let file = find(name, search_path.unwrap_or_default())
        .ok_or_else(|| Fault::NotFound { program: program() })?;

    let mut streams = streams.into_iter().map(Stdio::from);
    let mut next_stream = || streams.next().unwrap_or_else(Stdio::null);
    let mut command = Command::new(file);
    command.arg0(name).args(argv.iter().skip(1)).env_clear().envs(env).process_group(0);
    command.stdout(next_stream()).stderr(next_stream()).stdin(next_stream());
    let mut channel = None;
    if let Some(deputy) = deputy {
        let (ours, theirs) = wire::pair().step("open a channel")?;
        channel = Some(ours);
        sys::before_exec(&mut command, move || {
            wire::send(&theirs, &(), &[deputy.enforce()?.as_fd()])
        });
    }
    let child = command.spawn().or_else(|error| match explain(&error) {
        Some(reason) => Err(Fault::NotExecutable { program: program(), reason: reason.into() }),
        None => Err(error).step(format_args!("start `{}`", program())),
    })?;
    let received = channel.map(wire::receive).transpose().step("receive the command's calls")?;
    let calls = received.and_then(|((), mut descriptors)| descriptors.pop());
    Ok(Started { pid: Pid::from_child(&child), calls })
}

/// As a shell would, but one that cannot be run is still better than none: it gives a better error.
fn find(name: &OsStr, search_path: &OsStr) -> Option<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Some(PathBuf::from(name)).filter(|file| file.exists());
    }
    let candidates = || {
        let files =
            env::split_paths(search_path).map(|folder| Path::new(".").join(folder).join(name));
        files.filter(|file| file.is_file())
    };
    let can_run = |file: &PathBuf| rustix::fs::access(file, Access::EXEC_OK).is_ok();
    candidates().find(can_run).or_else(|| candidates().next())
}

fn explain(error: &io::Error) -> Option<&'static str> {
    Some(match Errno::from_io_error(error)? {
        Errno::ACCESS => "it is not executable (`chmod +x`), or the sandbox may not read it",
        Errno::NOENT => {
            "its interpreter was not found; check its `#!` line, also for a CRLF ending"
        }
        Errno::NOEXEC => "it is not a program for this machine, and does not start with `#!`",
        Errno::TOOBIG => "its arguments and environment are too long",
        _ => return None,
    })
}
