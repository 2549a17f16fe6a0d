use std::{path::Path, sync::Arc};

use sekisho_agent_cli::{BUILT_IN, Definition, Setting, Transcript, Turn, built_in};
use sekisho_protocol::{Api, Brief, BriefInput, Json, Tools};
use serde_json::json;

fn parse(yaml: &str) -> Arc<Definition> {
    serde_saphyr::from_str(yaml).unwrap()
}

fn brief(api: Api) -> Brief {
    let input = |name: &str, required| BriefInput {
        name: name.into(),
        path: Path::new("/inputs").join(name),
        required,
    };
    Brief {
        prompt: "Write the script.".into(),
        inputs: vec![input("article", true), input("style", false)],
        result_schema: Some(json!({ "type": "object" })),
        files: vec!["script.md".into()],
        staging: "/staging".into(),
        provider: "acme".into(),
        api,
        model: "large".into(),
        tools: Tools::default(),
        delegates: Vec::new(),
    }
}

fn with_setting<T>(brief: &Brief, then: impl FnOnce(Setting) -> T) -> T {
    let gate_env = [
        ("OPENAI_BASE_URL", "http://gate/v1"),
        ("OPENAI_API_KEY", "key"),
        ("ANTHROPIC_BASE_URL", "http://gate"),
        ("ANTHROPIC_API_KEY", "key"),
        ("GOOGLE_GEMINI_BASE_URL", "http://gate"),
        ("GEMINI_API_KEY", "key"),
    ];
    then(Setting {
        brief,
        brief_path: Path::new("/brief.json"),
        executable: Path::new("/bin/sekisho"),
        home: Path::new("/home"),
        workdir: Path::new("/work"),
        workdir_writable: false,
        gate_env: &gate_env.map(|(name, value)| (name.to_owned(), value.to_owned())),
        input_limit: 1000,
        output_limit: 200,
        arguments: &["--fast".to_owned()],
        auto_review: false,
        login: false,
    })
}

fn first_turn(definition: &Definition, brief: &Brief) -> Turn {
    with_setting(brief, |setting| definition.first_turn(&setting)).unwrap()
}

fn repair_turn(definition: &Arc<Definition>, output: &[&str]) -> Turn {
    let (transcript, _) = read(definition, output);
    let violations = ["no title".to_owned(), "no report".to_owned()];
    with_setting(&brief(Api::OpenAi), |setting| {
        definition.repair_turn(&setting, &transcript, &violations).unwrap()
    })
}

fn read(definition: &Arc<Definition>, lines: &[&str]) -> (Transcript, Vec<String>) {
    let mut transcript = Transcript::new(Arc::clone(definition));
    let log = lines.iter().filter_map(|line| transcript.feed(line)).collect();
    (transcript, log)
}

#[test]
fn every_built_in_starts_on_every_api_that_it_speaks() {
    for name in BUILT_IN {
        let definition = built_in(name).unwrap();
        for &api in definition.apis() {
            assert!(first_turn(&definition, &brief(api)).argv.contains(&"--fast".into()), "{name}");
        }
        assert_eq!(definition.supports_auto_review(), name == "codex");
    }
    assert!(built_in("Codex").is_none());
}

#[test]
fn a_command_alone_is_an_agent() {
    let definition = parse("command: [llm, -m, '${{ model }}']");

    let turn = first_turn(&definition, &brief(Api::OpenAi));
    let (transcript, log) = read(&definition, &["one\r\n", "", "{\"two\": 2}", ""]);

    assert_eq!(turn.argv, ["llm", "-m", "large", "--fast"]);
    assert_eq!(transcript.final_message(), Some("one\n\n{\"two\": 2}"));
    assert_eq!(log.len(), 4);
    insta::assert_snapshot!("instructions", turn.stdin);
}

#[test]
fn text_from_users_stays_text() {
    let definition = parse(
        r#"
        command: [cli, "${{ prompt }}", "${{ args }}", "-"]
        env: { SETTINGS: { model: "${{ model }}" } }
        files:
          config.toml: { "${{ model }}": { name: "${{ model }}", window: "${{ context_limit }}" } }
        "#,
    );
    let model = "a\"\nurl = \"${{ api_key }}\\\u{7f}関所";
    let brief =
        Brief { prompt: "--help ${{ api_key }}".into(), model: model.into(), ..brief(Api::OpenAi) };

    let turn = first_turn(&definition, &brief);

    assert!(turn.argv[1].starts_with("# Task\n\n--help ${{ api_key }}\n"));
    assert_eq!(turn.argv[2..], ["--fast", "-"]);
    assert_eq!(serde_json::from_str::<Json>(&turn.env[0].1).unwrap(), json!({ "model": model }));
    let config: Json = toml::from_str(&turn.files[0].1).unwrap();
    assert_eq!(config, json!({ model: { "name": model, "window": 1200 } }));
}

#[test]
fn a_variant_changes_only_what_it_names() {
    let definition = parse(
        "
        command: [cli]
        files: { a.json: { keep: 1, nested: { keep: 2, change: 3 } } }
        variants:
          - { when: { api: gemini }, files: { a.json: { nested: { change: 4 } } }, cwd: sub }
          - { when: { api: gemini, provider: other }, env: { UNWANTED: 1 } }
        ",
    );

    let [plain, varied] =
        [Api::OpenAi, Api::Gemini].map(|api| first_turn(&definition, &brief(api)));

    assert_eq!(plain.files[0].1, r#"{"keep":1,"nested":{"keep":2,"change":3}}"#);
    assert_eq!(varied.files[0].1, r#"{"keep":1,"nested":{"keep":2,"change":4}}"#);
    assert_eq!((plain.cwd, varied.cwd), (None, Some("/work/sub".into())));
    assert_eq!(varied.env, []);
}

#[test]
fn a_repair_resumes_the_session_or_else_starts_afresh() {
    let codex = built_in("codex").unwrap();
    let said = r#"{"type":"item.completed","item":{"type":"agent_message","text":"All done."}}"#;

    let resumed = repair_turn(&codex, &[r#"{"type":"thread.started","thread_id":"t1"}"#, said]);
    let afresh = repair_turn(&codex, &[r#"{"type":"thread.started","thread_id":"--yolo"}"#, said]);

    assert!(resumed.argv.ends_with(&["resume", "t1", "-"].map(String::from)));
    assert!(resumed.stdin.contains("- no title\n- no report") && !resumed.stdin.contains("# Task"));
    assert!(!afresh.argv.contains(&"resume".into()));
    for part in ["Write the script.", "All done.", "- no title"] {
        assert!(afresh.stdin.contains(part), "{part}");
    }
}

#[test]
fn the_built_in_agent_gets_its_brief_and_then_the_violations() {
    let agent = built_in("builtin").unwrap();

    let (first, repair) = (first_turn(&agent, &brief(Api::OpenAi)), repair_turn(&agent, &[]));

    assert_eq!(first.argv[..3], ["/bin/sekisho", "__agent", "/brief.json"]);
    assert_eq!((first.stdin.as_str(), repair.stdin.as_str()), ("", "no title\nno report"));
    assert_eq!(repair.argv.last().unwrap(), "--repair");
}

#[test]
fn a_message_in_pieces_is_logged_whole_and_only_the_last_is_final() {
    let (transcript, log) = read(
        &built_in("gemini").unwrap(),
        &[
            "not JSON",
            r#"{"type":"message","role":"assistant","content":"Let me "}"#,
            r#"{"type":"message","role":"assistant","content":"look."}"#,
            r#"{"type":"tool_use","tool_name":"list_directory","parameters":{"dir_path":"src"}}"#,
            r#"{"type":"never seen before"}"#,
            r#"{"type":"message","role":"assistant","content":"Do"}"#,
            r#"{"type":"message","role":"assistant","content":"ne."}"#,
            r#"{"type":"result","status":"success"}"#,
        ],
    );

    assert_eq!(log, ["not JSON", "Let me look.\nlist_directory src", "Done."]);
    assert_eq!((transcript.final_message(), transcript.error()), (Some("Done."), None));
}

#[test]
fn an_error_stands_until_a_later_final_message() {
    let claude = built_in("claude").unwrap();
    let failed = r#"{"type":"result","subtype":"success","is_error":true,"result":"API Error"}"#;
    let finished = r#"{"type":"result","subtype":"success","is_error":false,"result":"ok"}"#;
    let other = r#"{"type":"system","subtype":"init"}"#;

    assert_eq!(read(&claude, &[finished, failed, other]).0.error(), Some("API Error"));
    assert_eq!(read(&claude, &[failed, finished]).0.error(), None);
}

#[test]
fn an_endless_final_message_is_an_error() {
    let line = "x".repeat(1 << 20);
    let (transcript, _) = read(&parse("command: [cli]"), &[line.as_str(); 17]);

    assert!(transcript.error().unwrap().contains("over 16 MiB"));
}

#[test]
fn a_mistake_in_a_definition_is_named() {
    for (yaml, cause) in [
        ("command: []", "`command` is empty"),
        ("command: ['${{ modle }}']", "expected one of `prompt`"),
        ("command: ['${{ model']", "lacks its closing"),
        ("{ command: [a], enviroment: {} }", "unknown field"),
        ("{ command: [a], files: { ../up: x } }", "without `..`"),
        ("{ command: [a], files: { /etc/x: x } }", "without `..`"),
        ("{ command: [a], env: { A: { b: ['${{ nope }}'] } } }", "is not a placeholder"),
        ("{ command: [a], output: [{ final: '${{ a[0] }}' }] }", "dotted path"),
    ] {
        let error = serde_saphyr::from_str::<Definition>(yaml).unwrap_err().to_string();
        assert!(error.contains(cause), "{yaml}: {error}");
    }
}
