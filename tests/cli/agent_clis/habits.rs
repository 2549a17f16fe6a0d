//! What a CLI would do by itself that loses an input, leaks a file or hides a failure.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::*;

/// One pixel.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
/// How every PNG begins, should a CLI encode it anew.
const PNG_START: &str = "iVBORw0KGgo";

#[test]
#[ignore = "needs the agent CLIs"]
fn each_shows_its_model_an_image_that_is_an_input() {
    let _turn = one_at_a_time();
    for (cli, tool, argument) in [
        (GEMINI, "read_file", "file_path"),
        (OPENCODE, "read", "filePath"),
        (CODEX, "view_image", "path"),
        (CLAUDE, "Read", "file_path"),
    ] {
        let provider = MockProvider::start(move |request| {
            let text = request.text();
            let mut quoted = text.split('"');
            let path = quoted.find(|it| it.starts_with('/') && it.ends_with("/photo.png"));
            match request.contains(PNG_START) || text.lines().filter(|it| *it == tool).count() > 1 {
                true => Reply::text("Seen."),
                false => Reply::tool(tool, json!({ argument: path })),
            }
        });
        let project =
            cli.project("\n    with: { photo: { from: inputs.article, required: false } }");
        project.write("photo.png", BASE64_STANDARD.decode(PNG).unwrap());

        project.provider(&provider).run(&["-i", "article=photo.png"]).exits(0);

        assert!(provider.generations()[1].contains(PNG_START), "{}", cli.agent);
    }
}

#[test]
#[ignore = "needs the agent CLIs"]
fn gemini_guesses_no_file_from_an_at_sign() {
    let _turn = one_at_a_time();
    let provider = MockProvider::sequence([Reply::text("Done.")]);
    let project =
        GEMINI.project("").file("flow/old-payroll.txt", "Ito earns 7.").provider(&provider);
    let workflow = project.read("flow/workflow.yaml");
    project.write("flow/workflow.yaml", workflow.replace("a script.", "to ito@payroll today."));

    project.run(&[]).exits(0);

    let sent = &provider.generations()[0];
    assert!(sent.contains("ito@payroll") && !sent.contains("Ito earns"));
}

#[test]
#[ignore = "needs the agent CLIs"]
fn gemini_fails_when_it_gives_up_on_a_loop() {
    let _turn = one_at_a_time();
    let provider = MockProvider::start(|_| GEMINI.run("true"));

    let run = GEMINI.project("\n    retries: 0").provider(&provider).run(&[]).exits(1).json();

    let reason = &run["jobs"]["work"]["refusal"]["reason"];
    assert!(reason.as_str().unwrap().contains("Loop detected"), "{reason}");
}
