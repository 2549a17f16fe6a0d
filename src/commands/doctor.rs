use std::{
    env, fs,
    io::{self, Read},
    path::Path,
    process::ExitCode,
    time::Duration,
};

use sekisho_gate::{Gate, ProviderError};
use sekisho_protocol::BUILT_IN_PROVIDERS;
use sekisho_runner::{Store, has_login};
use sekisho_sandbox::{Command, Error, Exit, Folder, Level, Options, Policy, Sandbox};
use serde::Serialize;
use serde_json::json;

use crate::{
    error::{Failure, Result},
    ui::{self, text},
};

/// Each program that a workflow may need, with how to install it.
const PROGRAMS: [(&str, &str); 5] = [
    ("codex", "for `agent: codex`, run `npm install -g @openai/codex`"),
    ("claude", "for `agent: claude`, run `npm install -g @anthropic-ai/claude-code`"),
    ("gemini", "for `agent: gemini`, run `npm install -g @google/gemini-cli`"),
    ("opencode", "for `agent: opencode`, run `npm install -g opencode-ai`"),
    ("git", "for `workspace: { repo }`, install git with your package manager"),
];
const VERSION_TIMEOUT: Duration = Duration::from_secs(30);

/// Check the sandbox, the agent CLIs and the keys, and say how to mend what is missing
///
/// It contacts no provider and prints no key. It exits with 1 if no job could run.
#[derive(clap::Args)]
pub(super) struct Args {
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Check {
    group: &'static str,
    name: String,
    status: Status,
    detail: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Missing,
    Broken,
}

struct Problem {
    status: Status,
    detail: String,
    fix: String,
}

/// With what was found.
type Finding = std::result::Result<String, Problem>;

impl Status {
    fn because(self, detail: impl ToString, fix: impl ToString) -> Finding {
        Err(Problem { status: self, detail: detail.to_string(), fix: fix.to_string() })
    }
}

impl Check {
    fn new(group: &'static str, name: &str, finding: Finding) -> Self {
        let (status, detail, fix) = match finding {
            Ok(detail) => (Status::Ok, detail, None),
            Err(Problem { status, detail, fix }) => (status, detail, Some(fix)),
        };
        Self { group, name: name.to_owned(), status, detail, fix }
    }
}

impl Args {
    pub(super) fn run(self) -> Result {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (level, mut checks) = runtime.block_on(check_sandbox_and_programs())?;
        checks.extend(check_providers()?);
        let state = check_state_folder();
        let mut storage = vec![Check::new("storage", "state", state)];
        storage.extend(check_shared_storage());
        let can_run = level.is_some() && storage.iter().all(|check| check.status != Status::Broken);
        checks.extend(storage);

        if self.json {
            ui::print_json([json!({ "sandbox": level, "checks": checks })])?;
        } else {
            print(&checks)?;
        }
        Ok(if can_run { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn print(checks: &[Check]) -> io::Result<()> {
    for group in checks.chunk_by(|a, b| a.group == b.group) {
        ui::print(group[0].group)?;
        for Check { name, status, detail, fix, .. } in group {
            let status = match status {
                Status::Ok => "ok",
                Status::Missing => "missing",
                Status::Broken => "broken",
            };
            ui::print(format_args!("  {name:<11}{status:<9}{detail}"))?;
            fix.iter().try_for_each(|fix| ui::print(text::indented(fix, 22)))?;
        }
    }
    Ok(())
}

/// Also returns the level that `auto` picks.
async fn check_sandbox_and_programs() -> Result<(Option<Level>, Vec<Check>)> {
    let (scratch, executable) = (tempfile::tempdir()?, env::current_exe()?);
    let start = |level: Level| {
        let cells = scratch.path().join(level.to_string());
        Sandbox::start(Options { level: Some(level), cells })
    };
    let (full, reduced) = (start(Level::Full).await, start(Level::Reduced).await);
    let mut checks = vec![
        Check::new("sandbox", "full", judge_full(full.as_ref().err(), &executable)),
        Check::new("sandbox", "reduced", judge_reduced(reduced.as_ref().err())),
    ];

    let mut sandboxes: Vec<_> = [full, reduced].into_iter().flatten().collect();
    let level = sandboxes.first().map(Sandbox::level);
    if level.is_none() {
        sandboxes
            .push(start(Level::None).await.map_err(|error| Failure::Failed(error.to_string()))?);
    }
    let programs = PROGRAMS.map(async |(program, install)| {
        Check::new("programs", program, check_program(&sandboxes[0], program, install).await)
    });
    checks.extend(futures_util::future::join_all(programs).await);
    for sandbox in sandboxes {
        sandbox.shutdown().await;
    }
    Ok((level, checks))
}

fn reason(error: &Error) -> String {
    match error {
        Error::Unavailable { reason, .. } => reason.clone(),
        other => other.to_string(),
    }
}

fn judge_full(error: Option<&Error>, executable: &Path) -> Finding {
    let Some(error) = error else { return Ok("namespaces and seccomp".into()) };
    let is_set = |setting: &str, value: &str| {
        let file = Path::new("/proc/sys").join(setting.replace('.', "/"));
        fs::read_to_string(file).is_ok_and(|found| found.trim() == value)
    };
    let raise =
        |setting| format!("run `sudo sysctl -w {setting}`, and add that to /etc/sysctl.conf");
    let fix = if is_set("user.max_user_namespaces", "0") {
        raise("user.max_user_namespaces=15000")
    } else if is_set("kernel.unprivileged_userns_clone", "0") {
        raise("kernel.unprivileged_userns_clone=1")
    } else if ["/.dockerenv", "/run/.containerenv"].iter().any(|mark| Path::new(mark).exists()) {
        "start this container with\n  --security-opt seccomp=unconfined \
         --security-opt apparmor=unconfined --security-opt systempaths=unconfined\n\
         which loosens the container itself; or stay with `reduced`"
            .into()
    } else if is_set("kernel.apparmor_restrict_unprivileged_userns", "1") {
        format!(
            "save this as /etc/apparmor.d/sekisho, and run `sudo systemctl reload apparmor`:\n  \
             abi <abi/4.0>,\n  profile sekisho \"{}\" flags=(unconfined) {{ userns, }}",
            executable.display()
        )
    } else {
        "it needs Linux 5.12 or later, with user namespaces allowed for this user".into()
    };
    Status::Missing.because(reason(error), fix)
}

fn judge_reduced(error: Option<&Error>) -> Finding {
    match error {
        None if sekisho_sandbox::reduced_confines_signals() => Ok("Landlock and seccomp".into()),
        None => Ok("Landlock and seccomp; before Linux 6.12, jobs can signal your processes".into()),
        Some(error) => Status::Missing.because(
            reason(error),
            "only needed without `full`: use Linux 6.7 or later, with `landlock` in its `lsm=` list",
        ),
    }
}

/// It runs in a cell, as it would in a job, so this also shows that the sandbox lets it work.
async fn check_program(sandbox: &Sandbox, program: &str, install: &str) -> Finding {
    let fix = format!(
        "try `{program} --version`: if that works, list the folder that it is installed in under `read`"
    );
    match tokio::time::timeout(VERSION_TIMEOUT, ask_version(sandbox, program)).await {
        Ok(Ok((Exit::Code(0), said))) => Ok(text::one_line(said.lines().last().unwrap_or(""), 80)),
        Ok(Ok((_, said))) => Status::Broken.because(text::one_line(&said, 200), fix),
        Ok(Err(error)) if matches!(error.downcast_ref(), Some(Error::NotFound { .. })) => {
            Status::Missing.because("not on PATH", install)
        }
        Ok(Err(error)) => Status::Broken.because(error, fix),
        Err(_) => Status::Broken.because("it did not answer", fix),
    }
}

async fn ask_version(
    sandbox: &Sandbox,
    program: &str,
) -> std::result::Result<(Exit, String), Box<dyn std::error::Error>> {
    let mut cell = sandbox.open(&Policy::default()).await?;
    let (mut reader, writer) = io::pipe()?;
    cell.spawn(Command {
        argv: vec![program.into(), "--version".into()],
        env: Vec::new(),
        cwd: cell.folder(Folder::Home).inside,
        stdin: None,
        stdout: writer.try_clone()?.into(),
        stderr: writer.into(),
    })
    .await?;
    let (exit, mut said) = (cell.wait().await?, Vec::new());
    reader.read_to_end(&mut said)?;
    Ok((exit, String::from_utf8_lossy(&said).into()))
}

fn check_providers() -> Result<Vec<Check>> {
    let gate =
        Gate::new(&Default::default(), &|name| env::var(name).ok()).map_err(Failure::invalid)?;
    let check = |provider| match (provider, gate.check_key(provider)) {
        ("local", _) if cfg!(feature = "local") => Ok("in this build".into()),
        ("ollama", Ok(())) => Ok("needs no key".into()),
        (_, Ok(())) => Ok("its key is set".into()),
        (_, Err(ProviderError::MissingKey { variable, .. })) => match has_login(provider) {
            Ok(true) => Ok(format!("a login, for its own CLI; other jobs need {variable}")),
            Ok(false) => Status::Missing.because("no key", format!("to use it, set {variable}")),
            Err(error) => Status::Broken.because("no key, and no usable login", error),
        },
        (_, Err(ProviderError::NotHosted)) => {
            Status::Missing.because("not in this build", "to use it, build with `--features local`")
        }
        (_, Err(error)) => Status::Broken.because("a variable is wrong", error),
    };
    Ok(BUILT_IN_PROVIDERS.map(|(name, _)| Check::new("providers", name, check(name))).into())
}

fn check_state_folder() -> Finding {
    match Store::usual_folder().and_then(|folder| Store::open(&folder).map(|_| folder)) {
        Ok(folder) => Ok(folder.display().to_string()),
        Err(error) => {
            Status::Broken.because(error, "set SEKISHO_STATE to a folder that you can write to")
        }
    }
}

/// Nothing, where all is in the state folder.
fn check_shared_storage() -> Vec<Check> {
    let check = |name, finding| Check::new("storage", name, finding);
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    if !is_set("SEKISHO_JOURNAL") && !is_set("SEKISHO_BLOBS") {
        return Vec::new();
    }
    let fix = "check SEKISHO_JOURNAL and PGPASSWORD, or SEKISHO_BLOBS and the AWS_ variables";
    let broken = |error| Status::Broken.because(error, fix);
    let mut store = match Store::open_usual() {
        Ok(store) => store,
        Err(error) => return vec![check("shared", broken(error))],
    };
    let files = store.check_blobs().transpose().map(|found| check("files", found.or_else(broken)));
    let Some(journal) = store.journal_place() else { return files.into_iter().collect() };
    let workers = match store.workers() {
        Err(error) => vec![broken(error)],
        Ok(workers) if workers.is_empty() => {
            vec![
                Status::Missing
                    .because("none", "for `--detach` and `runs_on`, run `sekisho worker`"),
            ]
        }
        Ok(workers) => workers.into_iter().map(describe_worker).collect(),
    };
    let workers = workers.into_iter().map(|finding| check("worker", finding));
    [check("journal", Ok(journal))].into_iter().chain(files).chain(workers).collect()
}

fn describe_worker(worker: sekisho_store::Offer) -> Finding {
    let (name, slots, labels) = (worker.name, worker.slots, worker.labels.join(", "));
    match worker.version {
        version if version != env!("CARGO_PKG_VERSION") => Status::Missing
            .because(format!("{name} has version {version}"), "to give it these runs, upgrade it"),
        _ if slots == 0 => Ok(format!("{name}, draining")),
        _ => Ok(format!("{name}, {} at once, labels [{labels}]", text::counted(slots, "job"))),
    }
}
