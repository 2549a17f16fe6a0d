//! What is valid, and runs, but is almost never what was meant.

use sekisho_protocol::{Budget, ModelName};

use super::written::Written;
use crate::{
    Command, Job, Kind, Plan,
    diagnostic::{Code, Problems},
    input_variable, syntax,
    yaml::Field,
};

const ROOTS: [&str; 6] = ["inputs.", "jobs.", "with.", "item", "state.", "run."];

pub(super) fn check(
    workflow: &syntax::Workflow,
    plan: &Plan,
    written: &Written,
    problems: &mut Problems,
) {
    let model_of = |job: &Job| job.kind.model().cloned();
    misspelt_models(&workflow.budget, plan.jobs.iter().filter_map(model_of), problems);
    for (index, (job, draft)) in plan.jobs.iter().zip(written.drafts).enumerate() {
        misspelt_models(&draft.written.budget, model_of(job).into_iter(), problems);
        for text in [&draft.written.prompt, &draft.written.ask] {
            missing_dollar(text, problems);
        }
        let is_sent_back = written.performs(index).any(|job| written.is_loop_target[job]);
        if let (Kind::Run(Command::Shell(script)), Some(span)) =
            (&job.kind, draft.written.run.span())
        {
            let given = draft.written.with.entries().map(|(name, _)| name.value.as_str());
            let names = given.chain(["feedback", "previous"].into_iter().filter(|_| is_sent_back));
            if let Some(variable) =
                unset_input(script, names).filter(|_| !draft.written.with.is_broken())
            {
                let fix = "add it under `with`: a script sees no input that is not listed there";
                problems.add(Code::LikelySlip, span, format!("nothing sets `${variable}`"), fix);
            }
        }
    }
}

fn unset_input<'s, 'n>(script: &'s str, names: impl Iterator<Item = &'n str>) -> Option<&'s str> {
    let set: Vec<_> = names.map(input_variable).collect();
    let mut read = script.split('$').skip(1).filter_map(|rest| {
        rest.trim_start_matches('{').split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()
    });
    read.find(|&variable| {
        let is_set =
            |name: &String| variable == name || variable.strip_suffix("_FILE") == Some(name);
        variable.starts_with("INPUT_")
            && !set.iter().any(is_set)
            && !script.contains(&format!("{variable}="))
    })
}

fn missing_dollar(text: &Field<String>, problems: &mut Problems) {
    let Some(text) = text.at() else { return };
    let is_bare = |(start, _): (usize, _)| {
        let inside = text.value[start + 2..].trim_start();
        !text.value[..start].ends_with('$') && ROOTS.iter().any(|root| inside.starts_with(root))
    };
    if text.value.match_indices("{{").any(is_bare) {
        problems.add(
            Code::LikelySlip,
            text.span,
            "`{{ … }}` is passed on as it is",
            "write `${{ … }}`",
        );
    }
}

/// A key may well name a model that no job does, such as a reviewer, so only near misses count.
fn misspelt_models(
    budget: &Field<Budget>,
    models: impl Iterator<Item = ModelName>,
    problems: &mut Problems,
) {
    let Some(budget) = budget.at().filter(|budget| !budget.value.models.is_empty()) else { return };
    let letters =
        |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric() && c != '*', "");
    for model in models {
        for key in budget.value.models.keys() {
            let (provider, name) = key.split_once('/').unwrap_or((&model.provider, key));
            let is_exact = provider.eq_ignore_ascii_case(&model.provider)
                && name.eq_ignore_ascii_case(&model.name);
            let is_near = letters(name) == letters(&model.name)
                && strsim::osa_distance(provider, &model.provider) <= 1;
            if is_near && !is_exact && !provider.contains('*') {
                let message = format!("the limits for `{key}` do not apply to `{model}`");
                problems.add(Code::LikelySlip, budget.span, message, format!("write `{model}`"));
            }
        }
    }
}
