//! Made-up subscription logins, in the test's own home, against a stand-in for the vendor.

use super::*;

/// JWTs whose claims are `{"exp":4102444800}` (in 2100) and `{"exp":1000000000}` (in 2001).
const FRESH: &str = "e30.eyJleHAiOjQxMDI0NDQ4MDB9.made-up";
const STALE: &str = "e30.eyJleHAiOjEwMDAwMDAwMDB9.made-up";
/// Its one claim is that the account is under FedRAMP.
const IDENTITY: &str = "e30.eyJodHRwczovL2FwaS5vcGVuYWkuY29tL2F1dGgiOnsiY2hhdGdwdF9hY2NvdW50X2lzX2ZlZHJhbXAiOnRydWV9fQ.made-up";
const CHATGPT_FILE: &str = "home/.codex/auth.json";
const CLAUDE_FILE: &str = "home/.claude/.credentials.json";

fn chatgpt_login(token: &str) -> String {
    json!({ "tokens": { "id_token": IDENTITY, "access_token": token, "refresh_token": "refresh.made-up", "account_id": "7" } }).to_string()
}

fn claude_login(expires_at: u64) -> String {
    let login =
        json!({ "accessToken": FRESH, "refreshToken": "refresh.made-up", "expiresAt": expires_at });
    json!({ "claudeAiOauth": login }).to_string()
}

fn logged_in(project: Project, vendor: &MockProvider) -> Project {
    project
        .file(CHATGPT_FILE, chatgpt_login(FRESH))
        .file(CLAUDE_FILE, claude_login(4_102_444_800_000))
        .env("SEKISHO_LOGIN_BASE_URL", format!("{}/backend", vendor.url()))
}

/// The job may even read the login's folder. It looks there, in its home and in its variables.
fn passes_through_the_gate(cli: Cli, file: &str) -> Received {
    let _turn = one_at_a_time();
    let search =
        r#"echo "found $({ env; grep -ras 'made.up' ~ "$LOGIN"; } | grep -c '[.]made-up') times""#;
    let vendor = MockProvider::sequence([cli.run(search), Reply::text("Done.")]);
    let project = logged_in(cli.project(""), &vendor);
    let (login, path) = (project.read(file), project.path(file));
    let job = format!(
        "\n    read: [{}]\n    env: {{ LOGIN: {} }}",
        path.parent().unwrap().display(),
        path.display()
    );
    project.write("flow/workflow.yaml", project.read("flow/workflow.yaml") + &job);

    project.run(&[]).exits(0);

    let [first, second] = &vendor.requests()[..] else { panic!("{:?}", sends(&project)) };
    assert_eq!([first.key(), second.key()], [Some(FRESH); 2]);
    assert!(second.contains("found 0 times"));
    assert_eq!(project.read(file), login);
    assert_eq!(sends(&project).len(), 2);
    first.clone()
}

#[test]
#[ignore = "needs the agent CLIs"]
fn codex_uses_a_chatgpt_login_that_it_never_sees() {
    let request = passes_through_the_gate(CODEX, CHATGPT_FILE);

    assert_eq!(request.path, "/backend/responses");
    assert_eq!(request.header("chatgpt-account-id"), Some("7"));
    assert_eq!(request.header("x-openai-fedramp"), Some("true"));
}

#[test]
#[ignore = "needs the agent CLIs"]
fn claude_uses_a_login_that_it_never_sees() {
    let request = passes_through_the_gate(CLAUDE, CLAUDE_FILE);

    assert!(request.header("anthropic-beta").unwrap().contains("oauth-2025-04-20"));
    assert_eq!(request.header("x-api-key"), None);
}

fn workflow(agent: &str, model: &str) -> String {
    format!("jobs:\n  work: {{ agent: {agent}, model: {model}, prompt: Hello. }}\n")
}

/// For runs that stop before any agent is started.
fn with_agents_on_path(project: Project) -> Project {
    let folder = project.path("bin");
    project
        .file("bin/codex", "")
        .file("bin/claude", "")
        .file("bin/opencode", "")
        .env("PATH", folder)
}

#[test]
fn a_missing_agent_stops_the_run_before_it_starts() {
    let project = with_agents_on_path(Project::new(&workflow("gemini", "gemini/gemini-2.5-pro")));

    project.run(&[]).exits(2).says("needs the agent `gemini`: install it on PATH");
}

#[test]
fn an_expired_or_damaged_login_stops_the_run_before_it_starts() {
    let vendor = MockProvider::sequence([Reply::text("Unreached.")]);
    for (cli, file, login, cause, fix) in [
        (CODEX, CHATGPT_FILE, chatgpt_login(STALE), "expired at 2001-09-09", "codex login"),
        (
            CLAUDE,
            CLAUDE_FILE,
            claude_login(1_000_000_000_000),
            "expired at 2001-09-09",
            "setup-token",
        ),
        (CODEX, CHATGPT_FILE, "{".to_owned(), "cannot be read", "codex login"),
    ] {
        let project = with_agents_on_path(Project::new(&workflow(cli.agent, cli.model)));
        let project = logged_in(project, &vendor).file(file, &login);

        project.run(&[]).exits(2).says(cause).says(fix);

        assert_eq!(project.read(file), login);
    }
    assert!(vendor.requests().is_empty());
}

#[test]
fn a_login_serves_only_its_own_cli_and_its_own_vendor() {
    let vendor = MockProvider::sequence([Reply::text("Unreached.")]);
    let codex = workflow("codex", CODEX.model);
    let custom = format!(
        "providers: {{ openai: {{ api: openai, base_url: '{}', key_env: OPENAI_API_KEY }} }}",
        vendor.url()
    );
    for project in [
        Project::new(&workflow("opencode", CODEX.model)),
        Project::new(&format!("{codex}  other: {{ run: 'true', providers: [openai] }}")),
        Project::new(&format!("{codex}{custom}")),
        Project::new(&codex).env("OPENAI_BASE_URL", vendor.url()),
    ] {
        logged_in(with_agents_on_path(project), &vendor)
            .run(&[])
            .exits(2)
            .says("set OPENAI_API_KEY");
    }
    assert!(vendor.requests().is_empty());
}
