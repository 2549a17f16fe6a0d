//! A project that is run at one level and as one user.

use std::{
    fs,
    ops::Deref,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::support::{Project, Started};

pub(super) const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const ORDINARY_USER: u32 = 61234;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Level {
    Full,
    Reduced,
    /// The control: here, all that [`Site::expect`] is told is refused must work.
    None,
}

pub(super) const CONFINED: &[Level] = &[Level::Full, Level::Reduced];
pub(super) const WITH_CONTROL: &[Level] = &[Level::Full, Level::Reduced, Level::None];

pub(super) struct Site {
    project: Project,
    pub(super) level: Level,
    /// Another user than the one who runs the tests.
    pub(super) user: Option<u32>,
    pub(super) env: Vec<(&'static str, String)>,
    /// The workflow's folder, within the site.
    pub(super) folder: &'static str,
    /// Top-level keys of the workflow, besides `jobs`.
    pub(super) preamble: Value,
}

pub(super) fn at(levels: &[Level], test: impl Fn(&mut Site)) {
    let is_root = rustix::process::geteuid().is_root();
    for &level in levels {
        for user in [None].into_iter().chain(is_root.then_some(Some(ORDINARY_USER))) {
            println!("at {level:?}, as {user:?}");
            test(&mut Site::new(level, user));
        }
    }
}

impl Deref for Site {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Site {
    fn new(level: Level, user: Option<u32>) -> Self {
        let project = Project::new("");
        fs::create_dir(project.path("out")).unwrap();
        Self { project, level, user, env: Vec::new(), folder: "flow", preamble: json!({}) }
    }

    /// A program to be run as the site's user, who is given all that is in the site by now.
    pub(super) fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().env("PATH", SYSTEM_PATH).env("HOME", self.path("home"));
        command.env("SEKISHO_STATE", self.path("state")).envs(self.env.iter().cloned());
        command.current_dir(self.path("")).stdin(Stdio::null());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(user) = self.user {
            succeed(
                Command::new("chown").args(["-Rh", &format!("{user}:{user}")]).arg(self.path("")),
            );
            command.uid(user).gid(user);
        }
        command
    }

    /// The binary, by a path that the site's user can reach.
    pub(super) fn binary(&self) -> PathBuf {
        let (built, copy) = (&*crate::support::binary(), self.path("sekisho"));
        let is_open = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 1 != 0;
        if self.user.is_none() || built.ancestors().all(is_open) {
            return built.to_owned();
        }
        if !copy.exists() {
            // Were it written by this process, a child of another thread might still hold it open.
            succeed(Command::new("cp").arg(built).arg(&copy));
        }
        copy
    }

    /// Saves a workflow, in which `@/` stands for the site, and returns the command line that runs it.
    pub(super) fn workflow(&self, jobs: Value) -> Vec<String> {
        let mut workflow = self.preamble.clone();
        workflow["jobs"] = jobs;
        let text = workflow.to_string().replace("@/", &self.path("").display().to_string());
        self.write(&format!("{}/workflow.yaml", self.folder), &text);
        let binary = self.binary().display().to_string();
        [&binary, "run", self.folder, "--json", "--jobs", "2", "--out", "out"]
            .map(Into::into)
            .into()
    }

    pub(super) fn start(&self, jobs: Value) -> Started {
        let line = self.workflow(jobs);
        let level = format!("{:?}", self.level).to_lowercase();
        Started::new(self.command(&line[0]).args(&line[1..]).args(["--sandbox", &level]))
    }

    pub(super) fn run(&self, jobs: Value) -> Ran {
        Ran::of(self.start(jobs))
    }

    /// Runs one job with these keys, which tries each shell command in turn.
    #[track_caller]
    pub(super) fn expect(&self, mut job: Value, allowed: &[&str], refused: &[&str]) {
        job["run"] = trying(allowed, refused);
        self.check(&self.run(json!({ "job": job })), "job", allowed, refused);
    }

    /// For a job whose `run` came from [`trying`].
    #[track_caller]
    pub(super) fn check(&self, ran: &Ran, job: &str, allowed: &[&str], refused: &[&str]) {
        let lines: Vec<_> = ran.result(job).lines().collect();
        assert_eq!(lines.len(), allowed.len() + refused.len(), "{lines:?}");
        for (index, (command, line)) in allowed.iter().chain(refused).zip(lines).enumerate() {
            let should_work = index < allowed.len() || self.level == Level::None;
            assert_eq!(line.starts_with("worked"), should_work, "`{command}` {line}");
        }
    }
}

/// A `run` that prints one line for each command.
pub(super) fn trying(allowed: &[&str], refused: &[&str]) -> Value {
    let script = r#"for command; do
        if said=$(sh -ec "$command" 2>&1); then echo worked; else printf '%s ' failed: $said; echo; fi
    done"#;
    json!([&["sh", "-fc", script, "sh"], allowed, refused].concat())
}

#[derive(Debug)]
pub(super) struct Ran {
    pub(super) code: Option<i32>,
    pub(super) json: Value,
    pub(super) stderr: String,
}

impl Ran {
    pub(super) fn of(started: Started) -> Self {
        let finished = started.finish();
        let json = serde_json::from_str(&finished.stdout).unwrap_or_default();
        Self { code: finished.code, json, stderr: finished.stderr }
    }

    #[track_caller]
    pub(super) fn result(&self, job: &str) -> &str {
        self.json["jobs"][job]["result"].as_str().unwrap_or_else(|| panic!("{self:#?}"))
    }

    /// Returns its reason.
    #[track_caller]
    pub(super) fn sandbox_refusal(&self, job: &str, code: &str) -> &str {
        let refusal = &self.json["jobs"][job]["refusal"];
        assert!(refusal["origin"] == "sandbox" && refusal["code"] == code, "{self:#?}");
        assert_eq!(self.code, Some(1));
        refusal["reason"].as_str().unwrap()
    }
}

#[track_caller]
pub(super) fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}
