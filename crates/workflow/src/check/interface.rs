//! What the checks of an outer workflow need to know of an inner one, and the binding of its inputs.

use indexmap::{IndexMap, IndexSet};
use sekisho_contract::Shape;

use super::{
    Written,
    authors::Authors,
    levels::{Demand, Held},
    loops::LOOP_INPUTS,
    origins::Step,
    risks::{Exposure, Risk},
    shapes,
};
use crate::{
    JobIndex,
    diagnostic::{Code, Problems},
};

#[derive(Default)]
pub(crate) struct Interface {
    /// That of its outputs together.
    pub(super) shape: Shape,
    pub(super) outputs: IndexMap<String, Output>,
    /// The levels that its jobs need of its inputs.
    pub(super) demands: IndexSet<Demand>,
    /// What would reach its irreversible jobs, if a model wrote its inputs.
    pub(super) exposures: IndexSet<Exposure>,
}

#[derive(Default)]
pub(super) struct Output {
    pub(super) may_hold_files: bool,
    pub(super) held: IndexSet<Held>,
    pub(super) authors: Authors,
    pub(super) risks: IndexSet<Risk>,
}

impl Interface {
    /// The outputs that are read by these steps into a `workflow` job's result.
    pub(super) fn outputs_at(&self, steps: &[Step]) -> Vec<(&String, &Output)> {
        match steps.first() {
            Some(Some(name)) => self.outputs.get_key_value(name).into_iter().collect(),
            _ => self.outputs.iter().collect(),
        }
    }

    pub(super) fn output(&mut self, name: &str) -> &mut Output {
        self.outputs.entry(name.to_owned()).or_default()
    }
}

/// `with` is the shape of the job's `with`.
pub(super) fn check_bindings(
    job: JobIndex,
    with: &Shape,
    written: &Written,
    problems: &mut Problems,
) {
    let draft = &written.drafts[job];
    let Some((inner, path)) = draft.inner.zip(draft.written.workflow.get()) else { return };
    let inputs = &inner.plan.inputs;
    let mut bound = IndexSet::new();
    for (name, _) in draft.written.with.entries() {
        let known = || inputs.keys().map(String::as_str);
        let Some(input) = inputs.get(&name.value) else {
            // A near miss is not also reported as missing.
            bound.extend(problems.speller.nearest(&name.value, known()));
            let message = format!("`{path}` has no input `{}`", name.value);
            problems.unknown(
                Code::UnknownInput,
                name.span,
                message,
                &name.value,
                known(),
                "declare it under `inputs` there",
            );
            continue;
        };
        bound.insert(&name.value);
        let (given, wanted) =
            (with.field(&name.value).unwrap_or_default(), shapes::of_input(input.kind));
        if let Some(site) = draft.entry_site(&name.value).filter(|_| !may_bind(&given, &wanted)) {
            let message = format!(
                "this is {}, but the input `{}` of `{path}` is {}",
                given.kind(),
                name.value,
                input.kind.description()
            );
            problems.add(
                Code::TypeMismatch,
                site.span(written.files),
                message,
                "change the expression, or the input's `type`",
            );
        }
    }

    bound.extend(LOOP_INPUTS.into_iter().filter(|_| written.is_loop_target[job]));
    let unbound = inputs
        .iter()
        .filter(|(name, input)| input.default.is_none() && !bound.contains(name.as_str()));
    for (name, input) in unbound.filter(|_| !draft.written.with.is_broken()) {
        let message =
            format!("`{}` does not bind the input `{name}` of `{path}`", draft.name.value);
        let fix = match input.kind.is_on_disk() {
            true => {
                "add it under `with`: the default of a file or folder holds only in a workflow that is run directly"
            }
            false => "add it under `with`, or give it a `default`",
        };
        problems.add(Code::MissingKey, draft.name.span, message, fix);
    }
}

fn may_bind(given: &Shape, wanted: &Shape) -> bool {
    match (given, wanted) {
        (Shape::Null, _) => true,
        (Shape::List(given), Shape::List(wanted)) => given.may_be(wanted),
        (Shape::Object(given), Shape::Object(_)) => {
            given.fields.values().all(|field| field.shape.may_be(&Shape::File))
        }
        _ => given.may_be(wanted),
    }
}
