//! A real agent CLI, with a recording for its model.

use sekisho_mock_provider::{MockProvider, Reply};

use super::{CLAUDE, CODEX, DRAFT, GEMINI, OPENCODE, draft, one_at_a_time};
use crate::support::REAL_KEY;

#[test]
#[ignore = "needs the agent CLIs: .ci/install/agents.sh"]
fn each_cli_replays_in_another_folder_until_its_task_changes() {
    let _turn = one_at_a_time();
    for cli in [CODEX, CLAUDE, GEMINI, OPENCODE] {
        let mock = MockProvider::start(move |request| match request.contains("step-2") {
            true => Reply::text("Done."),
            false => cli.run(&format!("{}; echo step-$((1+1))", draft("1"))),
        });
        let recorded = cli.project(DRAFT).provider(&mock);
        recorded.run(&["--record", "day.json"]).exits(0);
        let recording = recorded.read("day.json");
        assert!(!recording.contains(REAL_KEY));
        assert!(!recording.contains(recorded.path("").to_str().unwrap()));
        let project = cli.project(DRAFT).file("flow/tests/day.json", recording);
        let case = "cases: [{ name: a, replay: day.json, expect: jobs.work.result.stories == 1 }]";

        project.test(case).exits(0).says("replayed:    work").says(cli.model);

        let workflow = project.read("flow/workflow.yaml");
        project.write("flow/workflow.yaml", workflow.replace("a script", "a poem"));
        project.test(case).exits(1).says("-prompt: Write a script.").says("+prompt: Write a poem.");
    }
}
