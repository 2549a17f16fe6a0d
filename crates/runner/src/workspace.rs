//! Private git clones, whose change comes back as a patch.
//!
//! A repository's settings and hooks run as whoever runs git in it. So the Runner runs git in a
//! clone only before the job starts; [`changes_command`] is for the job's own sandbox. The source
//! is only ever fetched from, which git keeps safe even where a job could write to it.

mod git;

use std::{
    io,
    path::{Path, PathBuf},
};

use git::{in_clone, reading_source, run};
use sekisho_engine::WorkspaceSource;
use sekisho_protocol::{Refusal, code};

#[derive(Debug, thiserror::Error)]
pub(crate) enum WorkspaceError {
    #[error("`workspace` needs git, which could not be started: {0}")]
    Launch(io::Error),
    #[error("there is no folder {}: `repo` is the top folder of a git repository on this machine", .0.display())]
    NoFolder(PathBuf),
    #[error("{} is not the top folder of a repository: name that as `repo`, or run `git init` and commit", .0.display())]
    NoRepository(PathBuf),
    #[error("`{reference}` is not a branch, tag or commit of {}", repo.display())]
    NoCommit { repo: PathBuf, reference: String },
    #[error("git could not {step}: {said}")]
    Git { step: &'static str, said: String },
}

impl From<WorkspaceError> for Refusal {
    fn from(error: WorkspaceError) -> Self {
        code::WORKSPACE_FAILED.because(error.to_string())
    }
}

/// Clones `repo` into the empty folder `clone`, applies `patch`, and gives the base commit: the one
/// that `reference` names, by default `HEAD`. The patch is left staged, where `git diff HEAD` shows it.
pub(crate) async fn check_out(
    clone: &Path,
    repo: &Path,
    reference: Option<&str>,
    patch: Option<&Path>,
) -> Result<String, WorkspaceError> {
    if !repo.is_dir() {
        return Err(WorkspaceError::NoFolder(repo.to_owned()));
    }
    if !is_repository(repo) {
        return Err(WorkspaceError::NoRepository(repo.to_owned()));
    }
    // Bare, it keeps every ref under the name that it has in the source. `--no-local` keeps git
    // from hard-linking objects, through which the job could spoil the source's.
    let mut git = reading_source(clone);
    git.args(["clone", "--quiet", "--bare", "--no-local", "--template="])
        .args(["--config", "remote.origin.fetch=+refs/remotes/*:refs/remotes/*", "--"])
        .args([repo, Path::new(".git")]);
    run("clone `repo`", &mut git).await?;
    let commit = resolve(clone, repo, reference.unwrap_or("HEAD")).await?;

    let steps: [&[&str]; 6] = [
        &["config", "--remove-section", "remote.origin"],
        &["config", "core.bare", "false"],
        // A job's home is empty, and git commits nothing without a name.
        &["config", "user.name", "Sekisho job"],
        &["config", "user.email", "job@sekisho.invalid"],
        &["update-ref", "--no-deref", "HEAD", &commit],
        &["read-tree", &commit],
    ];
    for arguments in steps {
        run("set up the clone", in_clone(clone).args(arguments)).await?;
    }
    if let Some(patch) = patch {
        // A job wrote it, so it goes to the index, where git checks each path before any is written.
        let mut git = in_clone(clone);
        git.args(["apply", "--cached", "--whitespace=nowarn", "--"]).arg(patch);
        run("apply the change that was handed on", &mut git).await?;
    }
    run("check out the files", in_clone(clone).args(["checkout-index", "--all", "--index"]))
        .await?;
    Ok(commit)
}

pub(crate) fn is_repository(folder: &Path) -> bool {
    let is_bare = folder.join("HEAD").is_file() && folder.join("objects").is_dir();
    is_bare || folder.join(".git").exists()
}

/// Makes a repository of a folder of the Runner's own. The same files always give the same commit.
pub(crate) async fn commit_all(folder: &Path) -> Result<(), WorkspaceError> {
    let steps: [&[&str]; 3] = [
        &["init", "--quiet", "--template=", "--initial-branch=main"],
        &["-c", "core.excludesFile=/dev/null", "add", "--all"],
        &["commit", "--quiet", "--allow-empty", "--message=Start"],
    ];
    for arguments in steps {
        let mut git = in_clone(folder);
        for role in ["AUTHOR", "COMMITTER"] {
            git.env(format!("GIT_{role}_NAME"), "Sekisho test")
                .env(format!("GIT_{role}_EMAIL"), "test@sekisho.invalid")
                .env(format!("GIT_{role}_DATE"), "2000-01-01T00:00:00Z");
        }
        run("make a repository of `repo`", git.args(arguments)).await?;
    }
    Ok(())
}

/// The command that writes the clone's change against `commit` to `changes.patch` in `staging`, and
/// the changed files one after another to `contents`. It must run inside the job's sandbox, and
/// every path is as the job sees it.
pub(crate) fn changes_command(
    clone: &Path,
    commit: &str,
    staging: &Path,
    contents: Option<&Path>,
) -> Vec<String> {
    let patch = staging.join(WorkspaceSource::PATCH);
    let paths = [clone, Path::new(commit), &patch].into_iter().chain(contents);
    let script =
        ["/bin/sh", "-c", include_str!("workspace/changes.sh"), "changes"].map(String::from);
    script.into_iter().chain(paths.map(|path| path.display().to_string())).collect()
}

async fn resolve(clone: &Path, repo: &Path, reference: &str) -> Result<String, WorkspaceError> {
    let unknown =
        || WorkspaceError::NoCommit { repo: repo.to_owned(), reference: reference.to_owned() };
    let commit_of = async |name: &str| {
        let mut git = in_clone(clone);
        git.args(["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")]);
        run("find the commit", &mut git).await
    };
    // These would read as an option, a refspec or an exclusion.
    if reference.is_empty()
        || reference.starts_with(['-', '+', '^'])
        || reference.contains([':', '*'])
    {
        return Err(unknown());
    }
    if let Ok(commit) = commit_of(reference).await {
        return Ok(commit);
    }
    // A clone lacks what no branch or tag leads to: `refs/pull/7/head`, or a commit since amended.
    let mut git = reading_source(clone);
    git.args(["--git-dir=.git", "fetch", "--quiet", "--no-tags", "--", "origin", reference]);
    run("fetch the commit", &mut git).await.map_err(|_| unknown())?;
    commit_of("FETCH_HEAD").await.map_err(|_| unknown())
}
