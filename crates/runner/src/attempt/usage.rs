//! Holds a usage report against the job's inputs, and against what the Runner saw.

use sekisho_protocol::{Evidence, Usage, UsageReport, UsageStatus, code};
use sekisho_workflow::{Binding, Job};

use super::{collect::REPORT, verify::Flaw};

pub(super) const SHAPE: &str = r#"{"inputs": [{"name": "…", "status": "used | partly_used | not_used | unreadable", "note": "…"}]}"#;

/// `testimony` says of each input whether the job cannot have used it.
pub(super) fn flaws(
    job: &Job,
    report: Option<&UsageReport>,
    testimony: &[(Evidence, bool)],
) -> Vec<Flaw> {
    let Some(report) = report else {
        let owed: Vec<_> = job
            .with
            .iter()
            .filter(|(_, it)| it.required)
            .map(|(name, _)| format!("`{name}`"))
            .collect();
        let message = format!(
            "there is no usage report on {}: write {SHAPE} to $SEKISHO_STAGING/{REPORT}",
            owed.join(", ")
        );
        return if owed.is_empty() {
            Vec::new()
        } else {
            vec![Flaw::new(code::REPORT_MISSING, REPORT, message)]
        };
    };
    let flaw_of = |(name, binding): (&String, &Binding)| {
        let incomplete = |what: &str| {
            Some(Flaw::new(
                code::REPORT_INCOMPLETE,
                name,
                format!("the usage report {what} for the input `{name}`"),
            ))
        };
        let entries: Vec<_> = report.inputs.iter().filter(|entry| entry.name == *name).collect();
        let is_untouched = testimony
            .iter()
            .any(|(evidence, is_untouched)| evidence.name == *name && *is_untouched);
        match entries[..] {
            [] if binding.required => incomplete("has no entry"),
            [] => None,
            [entry] if entry.status != UsageStatus::Used && note(entry).is_empty() => {
                incomplete("needs a `note`")
            }
            [entry] => flaw_of_claim(entry, binding, is_untouched),
            _ => incomplete("has more than one entry"),
        }
    };
    job.with.iter().filter_map(flaw_of).collect()
}

fn flaw_of_claim(entry: &Usage, binding: &Binding, is_untouched: bool) -> Option<Flaw> {
    let Usage { name, status, .. } = entry;
    match status {
        UsageStatus::Used | UsageStatus::PartlyUsed => is_untouched.then(|| {
            let message = format!("the input `{name}` is reported as {status}, but was never opened and never reached a model");
            Flaw::new(code::REPORT_UNTRUE, name, message)
        }),
        UsageStatus::NotUsed | UsageStatus::Unreadable => (binding.required && !binding.allow_unused).then(|| {
            let message = format!("the required input `{name}` is reported as {status}: {}", note(entry));
            Flaw::new(code::INPUT_UNUSED, name, message).beyond_repair()
        }),
    }
}

fn note(entry: &Usage) -> &str {
    entry.note.as_deref().unwrap_or_default().trim()
}
