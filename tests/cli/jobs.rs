//! What a job is given, and how its answer is published.

use std::os::unix::ffi::OsStrExt;

use serde_json::json;

use crate::support::{Project, Started};

#[test]
fn results_and_files_pass_from_job_to_job_and_are_published_together() {
    let project = Project::new(
        r#"
inputs:
  articles: { type: files, default: "articles/*.md" }
  scale: { type: integer, default: 1 }
jobs:
  count:
    each: inputs.articles
    item_key: item.name
    with: { article: item, scale: inputs.scale }
    run: |
      tr a-z A-Z < "$INPUT_ARTICLE" > "$SEKISHO_STAGING/loud.md"
      echo "{\"words\": $(( $(wc -w < "$INPUT_ARTICLE") * INPUT_SCALE ))}"
    files: [loud.md]
    result: { fields: { words: integer } }
    checks: ["result.words > 0"]
  join:
    with: { loud: "jobs.count.items.map(it, it.files['loud.md'])" }
    env: { TOTAL: "${{ sum(jobs.count.results.map(it, it.words)) }} words" }
    run: |
      mkdir "$SEKISHO_STAGING/site"
      cat "$INPUT_LOUD"/*/loud.md > "$SEKISHO_STAGING/site/all.md"
      echo undeclared > "$SEKISHO_STAGING/scratch"
      echo "$TOTAL"
    files: ["site/**"]
"#,
    )
    .file("flow/articles/a.md", "one two\n")
    .file("flow/articles/B 記事.MD", "three\n");

    let shift_jis = std::ffi::OsStr::from_bytes(b"\x93\xfa.bin");
    std::fs::write(project.path("flow/articles").join(shift_jis), "matches no glob").unwrap();

    let run = project.run(&["-i", "scale=10"]).exits(0).json();

    assert_eq!(run["jobs"]["count"]["results"], json!([{ "words": 10 }, { "words": 20 }]));
    assert_eq!(run["jobs"]["join"]["result"], "30 words");
    assert_eq!(project.read("out/latest/join/site/all.md"), "THREE\nONE TWO\n");
    assert_eq!(project.read("out/latest/count/B 記事.MD/loud.md"), "THREE\n");
    assert!(!project.path("out/latest/join/scratch").exists());
    assert_eq!(project.path("out/latest").canonicalize().unwrap().to_str(), run["out"].as_str());
    let manifest: serde_json::Value =
        serde_json::from_str(&project.read("out/latest/manifest.json")).unwrap();
    assert_eq!(
        manifest["files"]["join/site/all.md"],
        json!(sekisho_protocol::Digest::of("THREE\nONE TWO\n"))
    );
    assert_eq!(manifest["jobs"]["join"]["result"], "30 words");
}

#[test]
fn each_kind_of_value_arrives_as_a_variable_and_as_a_file() {
    let project = Project::new(
        r#"
inputs:
  text: { type: string }
  long: { type: string }
  ratio: { type: number }
  flag: { type: boolean }
  data: { type: json }
  site: { type: dir }
jobs:
  look:
    with:
      text: inputs.text
      long: inputs.long
      ratio: inputs.ratio
      flag: inputs.flag
      data: inputs.data
      site: inputs.site
      absent: { from: inputs.data.missing, required: false }
    run: |
      echo "$INPUT_TEXT $(cat "$INPUT_TEXT_FILE") ${INPUT_LONG-unset} $(wc -c < "$INPUT_LONG_FILE")"
      echo "$INPUT_RATIO $INPUT_FLAG $(tr -d ' \n' < "$INPUT_DATA") $(cat "$INPUT_SITE/a/b.txt") ${INPUT_ABSENT-unset}"
      ls -A "$INPUT_SITE"
      grep -o "$SEKISHO_IDEMPOTENCY_KEY" "$SEKISHO_TASK" | wc -l
"#,
    )
    .file("site/a/b.txt", "deep")
    .file("site/.env", "KEY=1");
    let long = format!("long={}", "x".repeat(40_000));
    let inputs = ["text=hi", &long, "ratio=0.5", "flag=TRUE", r#"data={"a":[1]}"#, "site=site"];

    let run = project
        .run(&inputs.iter().flat_map(|input| ["-i", input]).collect::<Vec<_>>())
        .exits(0)
        .json();

    assert_eq!(
        run["jobs"]["look"]["result"],
        "hi hi unset 40000\n0.5 true {\"a\":[1]} deep unset\na\n1"
    );
}

#[test]
fn bad_inputs_are_all_named_and_nothing_runs() {
    let project = Project::new(
        "inputs: { n: { type: integer }, docs: { type: files }, who: { type: string } }\njobs: { a: { run: echo } }",
    );

    let finished = project.run(&["-i", "n=1.5", "-i", "docs=none/*.md", "-i", "whom=x"]).exits(2);

    insta::assert_snapshot!(finished.stderr.lines().skip_while(|line| !line.starts_with("error")).collect::<Vec<_>>().join("\n"), @r"
    error: the workflow has no input `whom`; it has `n`, `docs`, `who`
    input `n`: `1.5` is not a whole number
    input `docs`: no file matches none/*.md
    input `who`: it has no default: pass `-i who=…`
    ");
    assert_eq!(project.sekisho(&["runs", "--json"]).stdout, "");
}

#[test]
fn shell_syntax_and_terminal_escapes_stay_text() {
    let hostile = "$(echo ran) `echo ran`; ${{ run.id }} '\"\u{1b}[2J";
    let project = Project::new(
        r#"
inputs: { text: { type: string }, note: { type: file } }
jobs:
  echo:
    with: { text: inputs.text, note: inputs.note }
    env: { COPY: "${{ inputs.text }}" }
    run: |
      cp "$INPUT_NOTE" "$SEKISHO_STAGING"
      printf '%s|%s|%s' "$INPUT_TEXT" "$COPY" "$(basename "$INPUT_NOTE")"
    files: ["*"]
"#,
    )
    .file(hostile, "content");

    let finished =
        project.run(&["-i", &format!("text={hostile}"), "-i", &format!("note={hostile}")]).exits(0);

    assert_eq!(finished.json()["jobs"]["echo"]["result"], [hostile; 3].join("|"));
    assert_eq!(project.read(&format!("out/latest/echo/{hostile}")), "content");
    assert!(!finished.stderr.contains('\u{1b}'));
    for command in ["show", "logs", "messages"] {
        assert!(
            !project.sekisho(&[command, "last"]).exits(0).stdout.contains('\u{1b}'),
            "{command}"
        );
    }
}

#[test]
fn fifty_megabytes_of_output_arrive_whole() {
    let project = Project::new(
        r#"
jobs:
  flood: { run: "head -c 50000000 /dev/zero | tr '\\0' x | tee /dev/stderr" }
  measure: { with: { text: jobs.flood.result }, run: 'wc -c < "$INPUT_TEXT_FILE" > "$SEKISHO_STAGING/n"', files: [n] }
"#,
    );

    project.sekisho(&["run", "flow"]).exits(0);

    assert_eq!(project.read("out/latest/measure/n"), "50000000\n");
    assert_eq!(project.sekisho(&["logs", "last", "flood", "--raw"]).stdout.len(), 100_000_000);
}

#[test]
fn a_condition_skips_a_job_and_its_dependents_but_not_those_that_accept_it() {
    let project = Project::new(
        r#"
inputs: { extra: { type: boolean, default: false } }
jobs:
  maybe: { if: inputs.extra, run: echo extra }
  none: { each: "[1].filter(it, inputs.extra)", run: echo }
  dependent: { needs: [maybe], run: echo }
  behind: { after: [dependent], run: echo }
  anyway: { after: [maybe, none], with: { x: { from: jobs.maybe.result, required: false } }, run: 'echo "${INPUT_X-absent}"' }
"#,
    );

    let run = project.run(&[]).exits(0).json();

    for job in ["maybe", "none", "dependent", "behind"] {
        assert_eq!(run["jobs"][job]["status"], "skipped", "{job}");
    }
    assert_eq!(run["jobs"]["anyway"]["result"], "absent");
    assert_eq!(
        project.run(&["-i", "extra=true"]).exits(0).json()["jobs"]["anyway"]["result"],
        "extra"
    );
}

#[test]
fn an_optional_input_excuses_only_what_is_not_there() {
    let project = Project::new(
        r#"
inputs: { data: { type: json } }
jobs:
  look:
    with: { x: { from: "int(inputs.data.sizes[0]) + inputs.data.more", required: false } }
    run: echo "${INPUT_X-absent}"
"#,
    );
    let job = |data: &str, code| {
        project.run(&["-i", &format!("data={data}")]).exits(code).json()["jobs"]["look"].clone()
    };

    assert_eq!(job(r#"{"sizes":["2"],"more":1}"#, 0)["result"], "3");
    for data in ["{}", r#"{"sizes":null}"#, r#"{"sizes":[]}"#, r#"{"sizes":["2"],"more":null}"#] {
        assert_eq!(job(data, 0)["result"], "absent", "{data}");
    }
    assert_eq!(job(r#"{"sizes":["two"],"more":1}"#, 1)["refusal"]["code"], "expression_failed");
}

#[test]
fn items_may_fail_down_to_min_success_and_the_run_says_so() {
    let project = Project::new(
        r#"
inputs: { bad: { type: json } }
jobs:
  work:
    each: "[1, 2, 3, 4]"
    min_success: 3
    with: { n: item, bad: item in inputs.bad }
    run: test "$INPUT_BAD" = false; echo "$INPUT_N"
"#,
    );

    let run = project.run(&["-i", "bad=[2]"]).exits(0).says("work: 3 of 4").json();
    assert_eq!(run["jobs"]["work"]["results"], json!(["1", "3", "4"]));
    assert_eq!(run["jobs"]["work"]["refusals"][0]["code"], "command_failed");

    let run = project.run(&["-i", "bad=[2, 3]"]).exits(1).json();
    assert_eq!(run["jobs"]["work"]["refusal"]["code"], "too_few_succeeded");
}

#[test]
fn one_causal_tree_is_rebuilt_from_the_messages_alone() {
    let project = Project::new(
        r#"
jobs:
  items: { each: "[1, 2]", min_success: 1, retries: 1, with: { n: item }, run: test "$INPUT_N" = 1 }
  other: { run: echo }
  join: { needs: [items, other], run: echo }
"#,
    );
    let id = project.run(&[]).exits(0).json()["run"].clone();

    let messages = project.list("messages");

    let find = |id: &serde_json::Value| messages.iter().find(|it| it["message_id"] == *id).unwrap();
    let mut tree = vec![&messages[0]];
    for index in 0.. {
        let Some(parent) = tree.get(index).copied() else { break };
        tree.extend(messages.iter().filter(|it| it["causation_id"] == parent["message_id"]));
    }
    assert!(messages[0]["causation_id"].is_null());
    assert_eq!(tree.len(), messages.len());
    for (seq, message) in (1..).zip(&messages) {
        assert_eq!(
            (&message["seq"], &message["correlation_id"], &message["protocol"]),
            (&json!(seq), &id, &json!(1))
        );
        if message["message_type"] == "result" || message["message_type"] == "refusal" {
            let task = find(&message["causation_id"]);
            assert_eq!(
                (&task["message_type"], &task["recipient"]),
                (&json!("task"), &message["sender"])
            );
            assert_eq!(task["idempotency_key"], message["idempotency_key"]);
        }
    }
    let tasks = |job: &str| {
        messages
            .iter()
            .filter(|it| it["message_type"] == "task" && it["recipient"] == job)
            .collect::<Vec<_>>()
    };
    let ([first, retry], [join]) = (&tasks("items[1]")[..], &tasks("join")[..]) else {
        panic!("{messages:#?}")
    };
    assert_eq!(first["idempotency_key"], retry["idempotency_key"]);
    assert_ne!(first["idempotency_key"], tasks("items[0]")[0]["idempotency_key"]);
    let mut sources =
        [&join["causation_id"], &join["links"][0]].map(|id| find(id)["schema"].as_str().unwrap());
    sources.sort_unstable();
    assert_eq!(sources, ["sekisho.any", "sekisho.gathered"]);
}

#[test]
fn a_secret_reaches_only_its_job_and_never_leaves_it() {
    let secret = "hunter2-\"token\"";
    let project = |script: &str| {
        let job = json!({ "run": script, "secrets": ["TOKEN"], "files": ["f"] });
        let other = json!({ "run": "echo ${TOKEN-unset}" });
        Project::new(&json!({ "jobs": { "other": other, "use": job } }).to_string())
            .env("TOKEN", secret)
    };

    let honest = project(r#"echo "using $TOKEN" >&2; echo ${#TOKEN} | tee "$SEKISHO_STAGING/f""#);
    let run = honest.run(&[]).exits(0).json();
    assert_eq!(
        (&run["jobs"]["use"]["result"], &run["jobs"]["other"]["result"]),
        (&json!("15"), &json!("unset"))
    );
    assert_eq!(
        honest.sekisho(&["logs", "last", "use"]).stdout.lines().find(|it| it.contains("using")),
        Some("using ***")
    );

    for (script, code) in [
        (r#"touch "$SEKISHO_STAGING/f"; echo "$TOKEN""#, "secret_leaked"),
        (r#"echo "$TOKEN" > "$SEKISHO_STAGING/f""#, "secret_leaked"),
        (r#"echo "bad token $TOKEN" >&2; exit 1"#, "command_failed"),
    ] {
        let leaky = project(script);
        assert_eq!(leaky.run(&[]).exits(1).json()["jobs"]["use"]["refusal"]["code"], code);
        for command in ["messages", "logs"] {
            assert!(
                !leaky.sekisho(&[command, "last", "--json"]).stdout.contains("hunter2"),
                "{script}"
            );
        }
    }
    project("true").env("TOKEN", "").run(&[]).exits(2).says("needs the secret TOKEN");
}

#[test]
fn exec_runs_one_command_with_our_streams_and_publishes_what_it_staged() {
    let project = Project::new("").file("in.txt", "from stdin");
    let script = r#"cat; echo "$NOTE" > "$SEKISHO_STAGING/note"; ! touch stray"#;
    let mut command =
        project.command(&["exec", "-e", "NOTE=${{ run.id }}", "--", "sh", "-c", script]);
    command.stdin(std::fs::File::open(project.path("in.txt")).unwrap());

    let finished = Started::new(&mut command).finish().exits(0);

    assert_eq!(finished.stdout, "from stdin");
    assert_eq!(project.read("out/latest/exec/note"), "${{ run.id }}\n");
    assert_eq!(project.show()["status"], "succeeded");
    assert_eq!(project.sekisho(&["exec", "--", "true"]).exits(0).stderr, "");
    project
        .sekisho(&["exec", "--detach", "--json", "--", "true"])
        .exits(2)
        .says("runs its command here");
    project.sekisho(&["exec", "--timeout", "200ms", "--", "sleep", "60"]).exits(1).says("timeout");
    let mut writer = project.command(&["exec", "--write", "--", "touch", "wanted"]);
    Started::new(writer.current_dir(project.path("flow"))).finish().exits(0);
    assert!(project.path("flow/wanted").exists());
}
