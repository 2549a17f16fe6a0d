//! Starting a command, and saying exactly why it would not start.

use std::{
    collections::BTreeMap,
    env,
    ffi::{CString, OsStr, OsString},
    fs::File,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::ffi::{OsStrExt, OsStringExt},
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::Access,
    io::Errno,
    process::{Pid, WaitOptions, setpgid, waitpid},
    stdio::{dup2_stderr, dup2_stdin, dup2_stdout},
};

use super::deputy::Deputy;
use crate::{
    error::{Fault, Step},
    sys::{self, Program},
    wire::{self, Invocation},
};

pub(super) struct Started {
    pub pid: Pid,
    /// The calls that it and its descendants hand over to the deputy.
    pub calls: Option<OwnedFd>,
}

/// The process is made first and then reads its [`Invocation`] from `channel`, so that making it
/// overlaps with whatever the Runner has yet to do.
pub(super) fn start(channel: &OwnedFd, deputy: Option<&Deputy>) -> Result<Started, Fault> {
    let handover = deputy.map(|_| wire::pair()).transpose().step("open a channel")?;
    let (mut program, mut fault) = (String::new(), None);
    let mut prepare = || {
        let confined = deputy.zip(handover.as_ref()).map_or(Ok(()), |(deputy, (_, theirs))| {
            wire::send(theirs, &(), &[deputy.enforce()?.as_fd()])
        });
        let (invocation, streams): (Invocation, _) =
            wire::receive(channel).step("receive the command")?;
        confined.step("confine the command")?;
        program = invocation.name().to_string_lossy().into_owned();
        take_streams(streams).step("connect the command's streams")?;
        setpgid(None, None).step("start a process group")?;
        locate(invocation)
    };
    let spawned = sys::spawn(&mut || prepare().map_err(|it| fault = Some(it)).ok());
    let (pid, error) = spawned.step("start a process")?;
    if let Some(fault) = fault.or_else(|| Some(explain(program, &error?))) {
        // It has ended, and how is known.
        let _ = waitpid(Some(pid), WaitOptions::empty());
        return Err(fault);
    }
    let received = handover.map(|(ours, _)| ours).map(wire::receive).transpose();
    let received = received.step("receive the command's calls")?;
    Ok(Started { pid, calls: received.and_then(|((), mut descriptors)| descriptors.pop()) })
}

fn take_streams(streams: Vec<OwnedFd>) -> io::Result<()> {
    let mut streams = streams.into_iter();
    let mut next = || streams.next().map_or_else(|| File::open("/dev/null").map(Into::into), Ok);
    dup2_stdout(next()?)?;
    dup2_stderr(next()?)?;
    Ok(dup2_stdin(next()?)?)
}

/// Enters the command's folder.
fn locate(invocation: Invocation) -> Result<Program, Fault> {
    let (name, cwd) = (invocation.name(), &invocation.cwd);
    env::set_current_dir(cwd).step(format_args!("enter {}", cwd.display()))?;
    let variables =
        BTreeMap::from_iter(invocation.env.iter().map(|(name, value)| (&**name, value)));
    let file = find(name, variables.get("PATH").map_or(OsStr::new(""), |path| path))
        .ok_or_else(|| Fault::NotFound { program: name.to_string_lossy().into_owned() })?;
    let text =
        |bytes: Vec<u8>| CString::new(bytes).step(format_args!("start `{}`", name.display()));
    let assignment =
        |(name, value): (&str, &OsString)| text([name.as_bytes(), value.as_bytes()].join(&b'='));
    Ok(Program {
        file: text(file.into_os_string().into_vec())?,
        arguments: invocation
            .argv
            .iter()
            .map(|it| text(it.as_bytes().into()))
            .collect::<Result<_, _>>()?,
        environment: variables.into_iter().map(assignment).collect::<Result<_, _>>()?,
    })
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

fn explain(program: String, error: &io::Error) -> Fault {
    let reason = match Errno::from_io_error(error) {
        Some(Errno::ACCESS) => "it is not executable (`chmod +x`), or the sandbox may not read it",
        Some(Errno::NOENT) => {
            "its interpreter was not found; check its `#!` line, also for a CRLF ending"
        }
        Some(Errno::NOEXEC) => "it is not a program for this machine, and does not start with `#!`",
        Some(Errno::TOOBIG) => "its arguments and environment are too long",
        _ => return Fault::Step { step: format!("start `{program}`"), reason: error.to_string() },
    };
    Fault::NotExecutable { program, reason: reason.into() }
}
