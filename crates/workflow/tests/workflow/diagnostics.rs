//! Broken workflows, each with all that is said about it.

use std::collections::BTreeSet;

use sekisho_workflow::{Code, MAX_FILE_BYTES, Severity};

use crate::{Folder, codes, folder, load};

/// In `broken.txt`, `=== name` starts a workflow and `--- path` another file beside it.
pub(crate) fn cases() -> impl Iterator<Item = (&'static str, Folder)> {
    include_str!("broken.txt").split("=== ").skip(1).map(|case| {
        let mut files = case.split("\n--- ").map(|file| file.split_once('\n').unwrap());
        let (name, workflow) = files.next().unwrap();
        (name, folder(workflow, &files.collect::<Vec<_>>()))
    })
}

#[test]
fn broken_workflows() {
    let (mut report, mut reported) = (String::new(), BTreeSet::new());
    for (name, files) in cases() {
        let loaded = load(&files);
        let has_error = loaded.diagnostics.iter().any(|found| found.severity == Severity::Error);
        assert!(!loaded.diagnostics.is_empty(), "{name}");
        assert_eq!(loaded.plan.is_none(), has_error, "{name}");
        reported.extend(loaded.diagnostics.iter().map(|found| found.code.to_string()));
        report += &format!("=== {name}\n\n{}", loaded.render("", false));
    }
    insta::assert_snapshot!(report);
    assert_eq!(reported, documented_codes());
}

fn documented_codes() -> BTreeSet<String> {
    let rows =
        include_str!("../../../../docs/diagnostics.md").split("## Codes").nth(1).unwrap().lines();
    rows.filter_map(|row| Some(row.strip_prefix("| `")?.split_once('`')?.0.to_owned())).collect()
}

#[test]
fn a_diagnostic_is_json_with_its_column_in_characters() {
    let loaded = load(&folder("jobs:\n  要約: { run: make, neds: [] }", &[]));

    assert_eq!(
        serde_json::json!(loaded.diagnostics),
        serde_json::json!([{
            "severity": "error", "code": "unknown_key", "file": "workflow.yaml", "line": 2, "column": 20,
            "message": "unknown key `neds`", "fix": "did you mean `needs`?",
        }])
    );
}

#[test]
fn control_characters_stay_text() {
    let workflow = r#"jobs: { a: { run: make, needs: ["\e]0;title\a\x9b2J\r\nerror: forged"] }, b: { prompt_file: p, model: openai/m } }"#;

    let rendered =
        load(&folder(workflow, &[("p", "\x1b[2J\u{9b} ${{ x }}")])).render("\x1b/", false);

    assert!(!rendered.contains(|c: char| c.is_control() && c != '\n'), "{rendered:?}");
    assert_eq!(rendered.lines().filter(|line| line.starts_with("error")).count(), 2);
}

#[test]
fn files_past_a_limit_are_refused() {
    let jobs = |keys: &str| (0..100).map(|n| format!("  j{n}: {{ {keys} }}\n")).collect::<String>();
    let long = "x".repeat(1 << 20);
    let too_large = [
        folder(&" ".repeat(MAX_FILE_BYTES + 1), &[]),
        folder(
            &format!("state: {{ a: {{ default: {}{} }} }}", "[".repeat(100), "]".repeat(100)),
            &[],
        ),
        folder(&"[".repeat(100_000), &[]),
        folder(&"- ".repeat(100_000), &[]),
        folder(
            &format!("jobs:\n{}", (0..=100_000).map(|n| format!(" j{n}:\n")).collect::<String>()),
            &[],
        ),
        folder(&format!("defaults: {{ env: {{ A: {long} }} }}\njobs:\n{}", jobs("run: make")), &[]),
        folder(&format!("name: &long {long}\njobs:\n{}", jobs("run: *long")), &[]),
        folder(&format!("jobs:\n{}", jobs("prompt_file: p, model: openai/m")), &[("p", &long)]),
    ];
    for (position, files) in too_large.iter().enumerate() {
        assert_eq!(codes(files), [Code::TooLarge], "{position}");
    }
}
