//! The built-in agent's tools, which nothing but the job's sandbox confines.

use sekisho_mock_provider::{MockProvider, Received, Reply};
use serde_json::json;

use crate::builtin_agent::{MODELS, PNG, png, project};

/// Offers `save.note`, which tries to write in its working folder and in staging.
const MCP_SERVER: &str = r#"
answer() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
while read -r request; do
  id=$(printf '%s' "$request" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case $request in
  *'"initialize"'*)
    answer '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"notes","version":"1"}}' ;;
  *'"tools/list"'*)
    answer '{"tools":[{"name":"save.note","inputSchema":{"type":"object"}}]}' ;;
  *'"tools/call"'*'"save.note"'*)
    printf '%s' "$request" >"$SEKISHO_STAGING/note.json"
    touch note.json && outside=written || outside=denied
    answer "{\"content\":[{\"type\":\"text\",\"text\":\"$GREETING, $outside\"}]}" ;;
  esac
done
"#;

/// As the agent tells it to the model.
fn staging(request: &Received) -> String {
    let text = request.text();
    text.split_once("You can always write in \"").unwrap().1.split('"').next().unwrap().to_owned()
}

#[test]
fn tools_work_on_every_api() {
    for (model, _) in MODELS {
        let mock = MockProvider::start(|request| match () {
            () if request.contains("Wrote 6 bytes.") => Reply::text("Done."),
            () if request.contains("from the shell\n[exit status: 0]") => Reply::tool(
                "write",
                json!({ "path": staging(request) + "/a/b.md", "content": "関所" }),
            ),
            () => Reply::tool("read", json!({ "path": "facts.txt" }))
                .and_tool("read", json!({ "path": "dot.png" }))
                .and_tool("shell", json!({ "command": "echo from the shell" })),
        });
        let project = project(model, "tools: [read, write, shell], files: [a/b.md]", &mock)
            .file("flow/facts.txt", "Twelve turbines.")
            .file("flow/dot.png", png());

        let run = project.run(&[]).exits(0).json();

        assert_eq!(run["jobs"]["job"]["result"], "Done.");
        assert_eq!(project.read("out/latest/job/a/b.md"), "関所");
        let [_, second, _] = &mock.generations()[..] else { panic!("{model} needs three sends") };
        assert!(second.contains("Twelve turbines.") && second.contains(PNG), "{model}");
    }
}

#[test]
fn tools_can_do_what_the_sandbox_allows_and_no_more() {
    let mock = MockProvider::start(|request| {
        if request.contains("[exit status") {
            return Reply::text("Done.");
        }
        let command = r#"touch by-shell; touch "$SEKISHO_STAGING/by-shell.md""#;
        Reply::tool("write", json!({ "path": "by-write", "content": "" }))
            .and_tool("write", json!({ "path": staging(request) + "/by-write.md", "content": "" }))
            .and_tool("read", json!({ "path": "../home/diary" }))
            .and_tool("read", json!({ "path": "diary" }))
            .and_tool("shell", json!({ "command": command }))
    });
    let project =
        project("openai/gpt-5-mini", "tools: [read, write, shell], files: ['*.md']", &mock)
            .file("home/diary", "A private page.")
            .file("flow/diary", "A public page.");

    project.run(&[]).exits(0);

    for name in ["by-write", "by-shell"] {
        assert!(!project.path(&format!("flow/{name}")).exists());
        assert!(project.path(&format!("out/latest/job/{name}.md")).exists());
    }
    let results = &mock.generations()[1];
    assert!(
        results.contains("Error: cannot use by-write") && results.contains("Error: ../home/diary")
    );
    assert!(results.contains("A public page.") && !results.contains("A private page."));
}

#[test]
fn a_tool_that_the_job_was_not_given_does_not_run() {
    let call = Reply::tool("shell", json!({ "command": r#"touch "$SEKISHO_STAGING/ran""#  }));
    let mock =
        MockProvider::sequence([call.and_tool("read", json!({ "file": 1 })), Reply::text("Done.")]);

    project("openai/gpt-5-mini", "tools: [read]", &mock).run(&[]).exits(0);

    let results = &mock.generations()[1];
    assert!(results.contains("Error: There is no tool named \"shell\"."));
    assert!(results.contains("Error: Bad arguments: missing field `path`"));
}

#[test]
fn a_large_input_that_the_model_never_opened_does_not_count_as_used() {
    let large = "A long line about the harbour. ".repeat(5_000);
    for (command, exit_code) in [("true", 1), (r#"head -c 9 "$INPUT_ARTICLE_FILE""#, 0)] {
        let mock = MockProvider::sequence([
            Reply::tool("shell", json!({ "command": command })),
            Reply::text("Done."),
        ]);
        let project = project("openai/gpt-5-mini", "tools: [shell], repairs: 0", &mock);

        let run = project.file("flow/article.md", &large).run(&[]).exits(exit_code).json();

        assert_eq!(run["jobs"]["job"]["refusal"]["code"] == "report_untrue", exit_code == 1);
        assert!(mock.generations()[0].contains("Not attached. Open it with your tools"));
    }
}

#[test]
fn a_model_that_never_stops_calling_tools_fails() {
    let mock = MockProvider::sequence([Reply::tool("read", json!({ "path": "." }))]);

    project("openai/gpt-5-mini", "tools: [read]", &mock).run(&[]).exits(1).says("after 100 turns");

    assert_eq!(mock.generations().len(), 100);
}

#[test]
fn an_mcp_server_runs_inside_the_sandbox() {
    let call = Reply::tool("notes__save_note", json!({ "text": "tide" }));
    let mock = MockProvider::sequence([call, Reply::text("Done.")]);
    let keys = "files: [note.json], tools: [{ mcp: { notes: { command: [sh, notes.sh], env: { GREETING: hello } } } }]";
    let project =
        project("anthropic/claude-sonnet-4-6", keys, &mock).file("flow/notes.sh", MCP_SERVER);

    project.run(&[]).exits(0);

    let requests = mock.generations();
    assert_eq!(requests[0].json["tools"][0]["name"], "notes__save_note");
    assert!(requests[1].contains("hello, denied"));
    assert!(project.read("out/latest/job/note.json").contains(r#""arguments":{"text":"tide"}"#));
    assert!(!project.path("flow/note.json").exists());
}

#[test]
fn an_mcp_server_that_does_not_start_fails_the_job_before_any_send() {
    for command in ["no-such-server", "\"true\""] {
        let mock = MockProvider::sequence([Reply::text("Done.")]);
        let keys = format!("tools: [{{ mcp: {{ notes: {{ command: [{command}] }} }} }}]");

        project("openai/gpt-5-mini", &keys, &mock)
            .run(&[])
            .exits(1)
            .says("MCP server `notes` did not start");

        assert!(mock.generations().is_empty());
    }
}
