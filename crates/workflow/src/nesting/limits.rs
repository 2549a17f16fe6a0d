//! The gate knows one budget for the run and one for the job, so the `budget` of a sub-workflow
//! becomes part of that of each job within it.

use std::mem;

use sekisho_protocol::{Budget, Margin};

use crate::{
    diagnostic::{Code, Problems},
    source::{Files, Span},
    yaml::{At, Field},
};

/// The limits on each job of a sub-workflow that has `budget`, and lies within `around`.
pub(super) fn within(
    budget: &Field<Budget>,
    around: &Budget,
    outermost: &Budget,
    files: &Files,
    problems: &mut Problems,
) -> Budget {
    let Some(At { span, value }) = budget.at() else { return around.clone() };
    let mut limits = value.clone();
    let mut require_cover = |limits: &mut Budget, model: Option<&String>| {
        let covers = [Some(outermost), model.and_then(|model| outermost.models.get(model))];
        let covers = covers.iter().flatten();
        let unkept = [
            ("max_cost", exceeds(covers.clone().map(|it| it.max_cost), limits.max_cost.take())),
            (
                "max_total_tokens",
                exceeds(covers.map(|it| it.max_total_tokens), limits.max_total_tokens.take()),
            ),
        ];
        for (key, _) in unkept.into_iter().filter(|(_, is_unkept)| *is_unkept) {
            let path: Vec<_> = model.cloned().into_iter().chain([key.to_owned()]).collect();
            let message = format!(
                "`{key}` limits a whole run, and the outermost workflow has none that is as low"
            );
            let fix =
                format!("give that one a `{key}` at most as large, or set this on single jobs");
            problems.add(Code::MisplacedKey, files.follow(*span, &path), message, fix);
        }
    };
    require_cover(&mut limits, None);
    limits.models.iter_mut().for_each(|(model, limits)| require_cover(limits, Some(model)));
    tighten(&mut limits, around, *span, problems);
    limits
}

fn exceeds<T: Ord>(covers: impl Iterator<Item = Option<T>>, limit: Option<T>) -> bool {
    limit.is_some_and(|limit| covers.flatten().all(|cover| cover > limit))
}

/// Makes `own`, which stands at `span`, come to what the gate would make of both budgets.
pub(crate) fn tighten(own: &mut Budget, around: &Budget, span: Span, problems: &mut Problems) {
    let smaller = |a: Option<u64>, b| a.into_iter().chain(b).min();
    let wider = |a: Margin, b: Margin| Margin {
        percent: a.percent.max(b.percent),
        tokens: a.tokens.max(b.tokens),
    };
    let allow_models = match (own.allow_models.take(), &around.allow_models) {
        (Some(own), Some(around)) if is_among(around, &own) => Some(around.clone()),
        (Some(own), Some(around)) if !is_among(&own, around) => {
            let message = "`allow_models` allows a model that the `budget` around it does not";
            let fix = format!("choose from `{}`", around.join("`, `"));
            problems.add(Code::InvalidValue, span, message, fix);
            Some(own)
        }
        (own, around) => own.or_else(|| around.clone()),
    };
    let mut models = mem::take(&mut own.models);
    for (model, around) in &around.models {
        tighten(models.entry(model.clone()).or_default(), around, span, problems);
    }
    *own = Budget {
        max_input_tokens: smaller(own.max_input_tokens, around.max_input_tokens),
        context_tokens: smaller(own.context_tokens, around.context_tokens),
        output_reserve: own.output_reserve.max(around.output_reserve),
        max_output_tokens: smaller(own.max_output_tokens, around.max_output_tokens),
        margin: own.margin.into_iter().chain(around.margin).reduce(wider),
        max_cost: own.max_cost,
        max_total_tokens: own.max_total_tokens,
        max_sends: smaller(own.max_sends, around.max_sends),
        allow_unmeasured: own.allow_unmeasured.or(around.allow_unmeasured),
        price: own.price.or(around.price),
        allow_models,
        models,
    };
}

/// Whether `wide` plainly allows every model that `narrow` does.
fn is_among(narrow: &[String], wide: &[String]) -> bool {
    let covers = |wide: &String, narrow: &String| {
        wide == narrow || wide.strip_suffix('*').is_some_and(|start| narrow.starts_with(start))
    };
    narrow.iter().all(|narrow| wide.iter().any(|wide| covers(wide, narrow)))
}
