//! Running git in the Runner, on a clone that no job has touched yet.

use std::{env, path::Path, process::Stdio};

use tokio::process::Command;

use super::WorkspaceError;

/// Git with no settings but the clone's own, so that the user's filters, hooks and line-ending
/// habits neither run here nor show up as a job's change.
pub(super) fn in_clone(clone: &Path) -> Command {
    let mut git = reading_source(clone);
    git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    git
}

/// Git with the user's settings, since those say whose repositories to trust (`safe.directory`).
pub(super) fn reading_source(clone: &Path) -> Command {
    let kept = ["PATH", "HOME", "XDG_CONFIG_HOME"];
    let mut git = Command::new("git");
    git.env_clear()
        .envs(kept.into_iter().filter_map(|name| Some((name, env::var_os(name)?))))
        .env("GIT_ALLOW_PROTOCOL", "file")
        .env("GIT_NO_LAZY_FETCH", "1")
        .args(["-c", "core.hooksPath=/dev/null", "-c", "core.attributesFile=/dev/null"])
        .args(["-c", "maintenance.auto=false", "-c", "clone.defaultRemoteName=origin"])
        .current_dir(clone)
        .stdin(Stdio::null())
        .kill_on_drop(true);
    git
}

/// Gives its standard output. `step` completes "git could not …".
pub(super) async fn run(step: &'static str, git: &mut Command) -> Result<String, WorkspaceError> {
    let output = git.output().await.map_err(WorkspaceError::Launch)?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    if !output.status.success() {
        return Err(WorkspaceError::Git { step, said: text(&output.stderr) });
    }
    Ok(text(&output.stdout))
}
