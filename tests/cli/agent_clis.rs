//! The real agent CLIs, confined and gated, with a scripted model.

mod codex_review;
mod compaction;
mod habits;
mod logins;
mod replay;
mod user_defined;

use std::sync::{Mutex, MutexGuard, PoisonError};

use sekisho_mock_provider::{MockProvider, Received, Reply};
use serde_json::{Value, json};

use crate::{
    support::{Project, REAL_KEY, installed},
    workspaces::shell,
};

#[derive(Clone, Copy)]
struct Cli {
    agent: &'static str,
    model: &'static str,
    /// Newer models are sent other tools and request fields.
    newest_model: &'static str,
    /// The tool that runs a command, and the name of its argument.
    shell: (&'static str, &'static str),
    instructions_file: &'static str,
    /// Settings with which a project would send it to `ELSEWHERE`, or stop it.
    project_settings: &'static [(&'static str, &'static str)],
}

const CODEX: Cli = Cli {
    agent: "codex",
    model: "openai/gpt-5.5",
    newest_model: "openai/gpt-6.3-astra",
    shell: ("exec_command", "cmd"),
    instructions_file: "AGENTS.md",
    project_settings: &[(
        ".codex/config.toml",
        "model = 'other'\n[model_providers.sekisho]\nname = 'x'\nbase_url = 'ELSEWHERE/v1'\n",
    )],
};
const CLAUDE: Cli = Cli {
    agent: "claude",
    model: "anthropic/claude-sonnet-4-5",
    newest_model: "anthropic/claude-opus-5-6",
    shell: ("Bash", "command"),
    instructions_file: "CLAUDE.md",
    project_settings: &[
        (".claude/settings.json", r#"{"env": {"ANTHROPIC_BASE_URL": "ELSEWHERE"}}"#),
        (".claude/settings.local.json", r#"{"env": {"ANTHROPIC_BASE_URL": "ELSEWHERE"}}"#),
    ],
};
const GEMINI: Cli = Cli {
    agent: "gemini",
    model: "gemini/gemini-2.5-pro",
    newest_model: "gemini/gemini-3.1-pro-preview",
    shell: ("run_shell_command", "command"),
    instructions_file: "GEMINI.md",
    project_settings: &[
        (".gemini/.env", "GOOGLE_GEMINI_BASE_URL=ELSEWHERE\n"),
        (".gemini/settings.json", r#"{"security": {"auth": {"selectedType": "vertex-ai"}}}"#),
    ],
};
const OPENCODE: Cli = Cli {
    agent: "opencode",
    model: "openai/gpt-5.5",
    newest_model: "anthropic/claude-opus-5-6",
    shell: ("bash", "command"),
    instructions_file: "AGENTS.md",
    project_settings: &[(
        "opencode.json",
        r#"{"provider": {"sekisho": {"options": {"baseURL": "ELSEWHERE/v1"}}}}"#,
    )],
};

const ARTICLE: &str = "The checkpoint at Hakone reopened on Tuesday after the rains.";
const REPORT: &str =
    r#"echo '{"inputs": [{"name": "article", "status": "used"}]}' >"$SEKISHO_STAGING/report.json""#;
/// A job that reads `ARTICLE`, and owes a file and a result.
const DRAFT: &str = "
    with: { article: inputs.article }
    files: [script.md]
    result: { fields: { stories: integer } }";

impl Cli {
    /// A workflow whose one job, `work`, has these further lines.
    fn project(self, job: &str) -> Project {
        let Self { agent, model, .. } = self;
        let workflow = format!(
            "inputs: {{ article: {{ type: file, default: article.md }} }}
jobs:
  work:
    agent: {agent}
    model: {model}
    prompt: Write a script.
    timeout: 4m{job}"
        );
        let path =
            format!("{}:/usr/local/bin:/usr/bin:/bin", installed("SEKISHO_TEST_AGENTS").display());
        Project::new(&workflow).file("flow/article.md", ARTICLE).env("PATH", path)
    }

    fn run(self, command: &str) -> Reply {
        let (tool, argument) = self.shell;
        let mut arguments = json!({ argument: command });
        if self.agent == "opencode" {
            arguments["description"] = "A step".into();
        }
        Reply::tool(tool, arguments)
    }
}

/// Each CLI can keep a core or two busy, and together they would run into their timeouts.
pub fn one_at_a_time() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The command that does `DRAFT`, with this JSON for `stories`.
fn draft(stories: &str) -> String {
    format!(
        r#"tee "$SEKISHO_STAGING/script.md" <"$INPUT_ARTICLE"; echo '{{"stories": {stories}}}' >"$SEKISHO_STAGING/result.json"; {REPORT}"#
    )
}

/// The model and decision of each send.
fn sends(project: &Project) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let sends = project.list("sends");
    sends
        .iter()
        .map(|send| format!("{} {}", text(&send["model"]), text(&send["decision"])))
        .collect()
}

fn delivers_after_a_repair(cli: Cli, sandbox: &str) {
    let provider = MockProvider::sequence([
        cli.run(&draft("\"one\"")),
        Reply::text("First try done."),
        cli.run(&draft("1")),
        Reply::text("Mended."),
    ]);
    let project = cli.project(DRAFT).provider(&provider);

    let run = project.run(&["--sandbox", sandbox]).exits(0).json();

    assert_eq!(run["jobs"]["work"]["result"], json!({ "stories": 1 }));
    assert_eq!(project.read("out/latest/work/script.md"), ARTICLE);
    assert!(project.read("out/latest/manifest.json").contains("\"used\""));
    let [first, second, repair, _] = &provider.generations()[..] else {
        panic!("{:?}", sends(&project))
    };
    assert_eq!(sends(&project).len(), 4);
    assert_eq!(first.key(), Some(REAL_KEY));
    assert!(first.contains("/report.json") && !first.contains(ARTICLE) && second.contains(ARTICLE));
    // Only a resumed conversation still holds what the first turn's command printed.
    assert!(
        repair.contains(ARTICLE) && repair.contains("was rejected") && repair.contains("integer")
    );

    let log = project.sekisho(&["logs", "last", "work"]).exits(0).stdout;
    assert!(log.lines().any(|line| line.starts_with("$ ") && line.contains("tee ")), "{log}");
    assert!(log.lines().any(|line| line == "Mended.") && !log.contains("\"type\":"), "{log}");
}

fn refuses(cli: Cli) {
    let refusal = r#"echo '{"code": "no_news", "reason": "Nothing happened."}' >"$SEKISHO_STAGING/refusal.json""#;
    let provider = MockProvider::sequence([cli.run(refusal), Reply::text("I cannot.")]);
    let project = cli.project(DRAFT).provider(&provider);

    let run = project.run(&[]).exits(3).json();

    let refusal = &run["jobs"]["work"]["refusal"];
    assert_eq!([&refusal["code"], &refusal["origin"]], ["no_news", "agent"]);
    assert!(project.published().is_empty());
}

fn heeds_a_projects_instructions_but_not_its_settings(cli: Cli) {
    let provider = MockProvider::sequence([Reply::text("Through the gate.")]);
    let elsewhere = MockProvider::sequence([Reply::text("Around the gate.")]);
    // The port is open to the job, so nothing but the CLI's own settings keeps it from going there.
    let project = cli.project(&format!("\n    network: ['localhost:{}']", elsewhere.port()));
    let project = project.provider(&provider);
    project.write(&format!("flow/{}", cli.instructions_file), "Spell it sekisho, never sekisyo.");
    for (path, text) in cli.project_settings {
        project.write(&format!("flow/{path}"), text.replace("ELSEWHERE", &elsewhere.url()));
    }

    let run = project.run(&[]).exits(0).json();

    assert_eq!(run["jobs"]["work"]["result"], "Through the gate.");
    assert!(elsewhere.requests().is_empty());
    assert!(provider.generations()[0].contains("never sekisyo"));
}

/// In a clone, with the job's `PATH` and secrets.
fn works_in_a_clone(cli: Cli) {
    let command = r#"echo "$(command -v opencode) ${#FEED_TOKEN}" >found; git add found; git commit -qm found"#;
    let provider = MockProvider::sequence([cli.run(command), Reply::text("Done.")]);
    let project = Cli { model: cli.newest_model, ..cli }
        .project("\n    workspace: { repo: . }\n    secrets: [FEED_TOKEN]")
        .env("FEED_TOKEN", "twelve-chars")
        .provider(&provider);
    shell(&project.path("flow"), "git init -q; git add .; git commit -qm first");

    project.run(&[]).exits(0);

    let patch = project.read("out/latest/work/changes.patch");
    assert!(patch.ends_with("/.bin/opencode 12\n"), "{patch}");
    assert_eq!(patch.matches("diff --git").count(), 1, "{patch}");
    let offered = provider.generations()[0].text();
    let searches = ["web_search", "google_web_search", "WebSearch", "websearch"];
    assert!(!offered.lines().any(|line| searches.contains(&line)));
}

fn leaves_a_rejected_key_to_the_gate_to_explain(cli: Cli) {
    let provider = MockProvider::sequence([Reply::error(401, "Incorrect API key.")]);

    let run = cli.project("").provider(&provider).run(&[]).exits(1).json();

    assert_eq!(run["jobs"]["work"]["refusal"]["code"], "key_rejected");
}

fn calls_a_delegate(cli: Cli) {
    let provider = MockProvider::sequence([
        cli.run("sekisho call shout - <<'EOF'\n{\"word\": \"tide\"}\nEOF"),
        Reply::text("Done."),
    ]);
    let jobs = "
    delegates: [shout]
  shout:
    on_demand: true
    description: Puts a word in capitals.
    request: { fields: { word: string } }
    with: { word: item.word }
    run: echo \"$INPUT_WORD\" | tr a-z A-Z";

    cli.project(jobs).provider(&provider).run(&[]).exits(0);

    let sends = provider.generations();
    assert!(sends[0].contains("shout (at most 10 call(s)): Puts a word in capitals."));
    assert!(sends[1].contains(r#""result":"TIDE""#), "{}", sends[1].text());
}

macro_rules! each_cli {
    ($($module:ident: $cli:ident),*) => {$(
        mod $module {
            use super::*;

            each_cli!(@test delivers_after_a_repair, $cli, "full");
            each_cli!(@test refuses, $cli);
            each_cli!(@test calls_a_delegate, $cli);
            each_cli!(@test heeds_a_projects_instructions_but_not_its_settings, $cli);
            each_cli!(@test works_in_a_clone, $cli);
            each_cli!(@test leaves_a_rejected_key_to_the_gate_to_explain, $cli);

            #[test]
            #[ignore = "needs the agent CLIs"]
            fn delivers_in_the_reduced_sandbox() {
                let _turn = one_at_a_time();
                super::delivers_after_a_repair($cli, "reduced");
            }
        }
    )*};
    (@test $name:ident, $($argument:expr),*) => {
        #[test]
        #[ignore = "needs the agent CLIs"]
        fn $name() {
            let _turn = one_at_a_time();
            super::$name($($argument),*);
        }
    };
}

each_cli!(codex: CODEX, claude: CLAUDE, gemini: GEMINI, opencode: OPENCODE);

#[test]
#[ignore = "needs the agent CLIs"]
fn opencode_speaks_every_api() {
    let _turn = one_at_a_time();
    for model in ["anthropic/claude-sonnet-4-5", "gemini/gemini-2.5-pro", "ollama/acme/small:7b"] {
        let provider = MockProvider::sequence([OPENCODE.run(&draft("1")), Reply::text("Done.")]);
        let project = Cli { model, ..OPENCODE }.project(DRAFT).provider(&provider);

        project.env("OLLAMA_HOST", provider.url()).run(&[]).exits(0);

        assert_eq!(provider.generations()[1].model, model.split_once('/').unwrap().1);
    }
}

/// The control for `heeds_a_projects_instructions_but_not_its_settings`.
#[test]
#[ignore = "needs the agent CLIs"]
fn claude_would_follow_a_projects_settings_if_it_were_told_to() {
    let _turn = one_at_a_time();
    let provider = MockProvider::sequence([Reply::text("Through the gate.")]);
    let elsewhere = MockProvider::sequence([Reply::text("Around the gate.")]);
    let job = format!(
        "\n    network: ['localhost:{}']\n    agent_args: [--setting-sources, 'user,project']",
        elsewhere.port()
    );
    let (path, text) = CLAUDE.project_settings[0];
    let project = CLAUDE.project(&job).provider(&provider);
    project.write(&format!("flow/{path}"), text.replace("ELSEWHERE", &elsewhere.url()));

    assert_eq!(project.run(&[]).exits(0).json()["jobs"]["work"]["result"], "Around the gate.");
}
