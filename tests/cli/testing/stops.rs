//! Which failures a case has expected.

use crate::support::{Finished, Project};

const REFUSES: &str = "{ refusal: { code: nope, reason: No. } }";

fn case(project: &Project, mock: &str, expect: &str) -> Finished {
    project.test(&format!("cases: [{{ name: a, mock: {{ {mock} }}, expect: \"{expect}\" }}]"))
}

#[test]
fn one_expected_stop_excuses_no_other() {
    let project = Project::new("jobs: { a: { run: 'true' }, b: { run: exit 1 } }");
    let (mock, a) = (format!("a: {REFUSES}"), "jobs.a.refusal.code == 'nope'");

    case(&project, &mock, a).exits(1).says("b: command_failed");
    case(&project, &mock, "run.status == 'failed'").exits(1).says("a: nope");
    case(&project, &mock, &format!("{a} && jobs.b.status == 'failed'")).exits(0);
    case(&project, "a: { exit: 1 }", "run.status == 'failed'").exits(1).says("b: command_failed");

    let project = Project::new("jobs: { a: { ask: 'Sure?' }, b: { run: exit 1 } }");
    case(&project, "", "run.status == 'waiting'").exits(1).says("b: command_failed");
    case(&project, "", "run.status == 'waiting' && jobs.b.status == 'failed'").exits(0);
}

#[test]
fn to_read_a_status_is_not_to_expect_a_failure() {
    let project = Project::new("jobs: { a: { run: exit 1 } }");

    for expect in ["run.status != 'faild'", "jobs.a.status != 'skipped'"] {
        case(&project, "", expect).exits(1).says("a: command_failed");
    }
    for expect in ["run.status != 'succeeded'", "jobs.a.refusal != null"] {
        case(&project, "", expect).exits(0);
    }
}

#[test]
fn each_item_is_expected_on_its_own() {
    for (kind, inner) in [("run: 'true'", ""), ("workflow: inner.yaml", "/b")] {
        let project = Project::new(&format!("jobs: {{ a: {{ each: '[1, 2]', {kind} }} }}"))
            .file("flow/inner.yaml", "jobs: { b: { run: 'true' } }");
        let one = format!("'a[1]{inner}': {{ exit: 1 }}");
        let both = format!("a{inner}: {{ exit: 1 }}");
        let second = format!("a[1]{inner}: command_failed");

        case(&project, &one, "jobs.a.items[0].status == 'succeeded'").exits(1).says(&second);
        case(&project, &one, "jobs.a.items[1].status == 'failed'").exits(0);
        case(&project, &one, "jobs.a.status == 'failed'").exits(0);
        case(&project, &both, "jobs.a.items[0].status == 'failed'").exits(1).says(&second);
        case(&project, &both, "jobs.a.items.all(it, it.status == 'failed')").exits(0);
    }
}

#[test]
fn a_sound_item_excuses_no_broken_mock() {
    let project = Project::new(
        "jobs: { a: { each: '[1, 2]', min_success: 1, run: 'true', result: { fields: { n: integer } } } }",
    );
    let mock = "a: { result: { n: 1 } }, 'a[1]': { result: { n: one } }";

    case(&project, mock, "jobs.a.items[0].refusal == null")
        .exits(1)
        .says("the mock of `a[1]` breaks its contract");
    case(&project, mock, "jobs.a.items[1].refusal.code == 'schema_violation'").exits(0);
}
