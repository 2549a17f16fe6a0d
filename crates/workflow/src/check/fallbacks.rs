//! A fallback must be able to stand in for the job that names it.

use sekisho_contract::{Compatibility, Field, Schema, Shape};

use super::{
    Written,
    files::{PATCH, has_clone, may_give},
    written::MAX_FALLBACKS,
};
use crate::{
    FilePattern, Job, JobIndex, Kind,
    diagnostic::{Code, Problems},
    draft::LinkKind,
};

pub(super) fn check(jobs: &[Job], written: &Written, problems: &mut Problems) {
    for (index, (guarded, draft)) in jobs.iter().zip(written.drafts).enumerate() {
        for link in draft.linked(LinkKind::Fallback) {
            let is_known = !draft.reply_is_unknown && !written.drafts[link.job].reply_is_unknown;
            let misfit = || {
                let misfit = match written.interface(index) {
                    Some(inner) => outputs_misfit(guarded, &inner.shape, &jobs[link.job]),
                    None => misfit(guarded, &jobs[link.job]),
                };
                misfit.filter(|_| is_known)
            };
            if let Some((message, fix)) = unfit_role(jobs, index, link.job, written).or_else(misfit)
            {
                problems.add(Code::InvalidFallback, link.span, message, fix);
            }
        }
        if guarded.is_fallback {
            let keys = draft.written;
            let own_course = [
                ("if", keys.condition.span()),
                ("each", keys.each.span()),
                ("send_back", keys.send_back.span()),
            ];
            for (key, span) in own_course.into_iter().filter_map(|(key, span)| Some((key, span?))) {
                let message =
                    format!("`{}` is a fallback, so it cannot have `{key}`", guarded.name);
                problems.add(
                    Code::InvalidFallback,
                    span,
                    message,
                    "set that on the job that it stands in for",
                );
            }
        }
    }
}

fn unfit_role(
    jobs: &[Job],
    guarded: JobIndex,
    fallback: JobIndex,
    written: &Written,
) -> Option<(String, String)> {
    let name = written.name(guarded);
    let (message, fix) = if matches!(jobs[guarded].kind, Kind::Ask(_)) {
        (
            format!("no fallback stands in for a person, and `{name}` asks one"),
            "use `fail` or `continue`",
        )
    } else if let Some(ask) = written.drafts[guarded].inner.and_then(|inner| inner.ask.as_ref()) {
        (
            format!("no fallback stands in for a person, and `{name}/{ask}` asks one"),
            "use `fail` or `continue`",
        )
    } else if matches!(jobs[fallback].kind, Kind::Workflow(_)) {
        (
            format!("`{}` is a `workflow` job, so it cannot be a fallback", written.name(fallback)),
            "name another job",
        )
    } else if jobs[fallback].on_demand.is_some() {
        (
            format!("`{}` is `on_demand`, so it cannot be a fallback", written.name(fallback)),
            "name another job",
        )
    } else if written.makers[fallback].contains(&guarded) {
        (format!("`{name}` cannot be its own fallback"), "use `retries`, or name another job")
    } else if !written.is_fallback[guarded] && written.makers[guarded].len() > MAX_FALLBACKS + 1 {
        (format!("`{name}` has more than {MAX_FALLBACKS} fallbacks in all"), "use fewer")
    } else {
        return None;
    };
    Some((message, fix.to_owned()))
}

/// Outputs have a shape but no schema, so that is what a fallback's result is held to.
fn outputs_misfit(guarded: &Job, outputs: &Shape, fallback: &Job) -> Option<(String, String)> {
    let Shape::Object(outputs) = outputs else { return None };
    let given = fallback.reply.schema.as_ref().map(Schema::shape).unwrap_or_default();
    let (output, wanted) =
        outputs.fields.iter().find(|(name, field)| !has_field(&given, name, field))?;
    let message = format!(
        "the result of `{}` cannot stand in for that of `{}`: its `{output}` must always be {} like that output",
        fallback.name,
        guarded.name,
        wanted.shape.kind()
    );
    Some((
        message,
        "give it a `result` with a field for each output; no result holds a file".to_owned(),
    ))
}

fn has_field(given: &Shape, name: &str, wanted: &Field) -> bool {
    let Shape::Object(given) = given else { return false };
    given.fields.get(name).map_or(!wanted.required && given.rest.is_none(), |given| {
        (given.required || !wanted.required) && fits(&given.shape, &wanted.shape)
    })
}

fn fits(given: &Shape, wanted: &Shape) -> bool {
    match (given, wanted) {
        (_, Shape::Any) | (Shape::Choice(_), Shape::String) => true,
        (Shape::Choice(given), Shape::Choice(wanted)) => given.iter().all(|it| wanted.contains(it)),
        (Shape::List(given), Shape::List(wanted)) => fits(given, wanted),
        (Shape::Object(_), Shape::Object(wanted)) => {
            wanted.fields.iter().all(|(name, field)| has_field(given, name, field))
        }
        _ => given == wanted,
    }
}

fn misfit(guarded: &Job, fallback: &Job) -> Option<(String, String)> {
    let (name, other) = (&guarded.name, &fallback.name);
    let why = match (&guarded.reply.schema, &fallback.reply.schema) {
        (None, None) if matches!(fallback.kind, Kind::Ask(_)) => {
            Some("an approval is not text".to_owned())
        }
        (None, None) => None,
        (None, Some(_)) => Some(format!("`{name}` gives free text")),
        (Some(_), None) => Some("it has no schema".to_owned()),
        (Some(wanted), Some(given)) if wanted.json() == given.json() => None,
        (Some(wanted), Some(given)) => match wanted.covers(given) {
            Compatibility::Proven => None,
            Compatibility::Broken { reason, example: None } => Some(reason),
            Compatibility::Broken { reason, example: Some(example) } => {
                Some(format!("it may be `{example}`, where {reason}"))
            }
            Compatibility::Undecided { reason } => {
                Some(format!("that it fits cannot be proved ({reason})"))
            }
        },
    };
    if let Some(why) = why {
        let message =
            format!("the result of `{other}` cannot stand in for that of `{name}`: {why}");
        return Some((message, "give both jobs the same `result`".to_owned()));
    }

    let mut promised = guarded.reply.files.iter();
    let own = || fallback.reply.files.iter().map(FilePattern::as_str);
    if let Some(file) = promised.find(|file| !own().any(|own| file.matches(own))) {
        let message = format!("`{name}` promises `{file}`, but its fallback `{other}` does not");
        return Some((message, format!("add it to the `files` of `{other}`")));
    }
    (has_clone(guarded) && !may_give(fallback, PATCH)).then(|| {
        let message = format!("`{name}` gives `{PATCH}`, but its fallback `{other}` has no clone");
        (message, "give both jobs the same `workspace`".to_owned())
    })
}
