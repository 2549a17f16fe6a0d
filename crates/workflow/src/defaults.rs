//! Which keys apply to which jobs. A default is given only to the jobs that it applies to, and a
//! job's own key that does not apply to it is a mistake.

use std::collections::HashMap;

use crate::{
    diagnostic::{Code, Problems},
    source::Files,
    yaml::{Content, Entry, Node, keep_known_keys},
};

/// The jobs that a key applies to.
#[derive(Clone, Copy)]
enum For {
    All,
    Answering,
    Processes,
    Commands,
    Agents,
    BuiltInAgent,
    AgentClis,
    Each,
    Repeatable,
    OnDemand,
}

/// What a key does under `defaults`.
#[derive(Clone, Copy, PartialEq)]
enum Sharing {
    Never,
    /// A job's own value replaces it.
    Whole,
    /// A job's own keys replace only the same keys.
    ByKey,
}

const KEYS: [(&str, For, Sharing); 50] = [
    ("description", For::All, Sharing::Never),
    ("run", For::All, Sharing::Never),
    ("prompt", For::All, Sharing::Never),
    ("prompt_file", For::All, Sharing::Never),
    ("ask", For::All, Sharing::Never),
    ("workflow", For::All, Sharing::Never),
    ("agent", For::Agents, Sharing::Whole),
    ("model", For::Agents, Sharing::Whole),
    ("agent_args", For::AgentClis, Sharing::Whole),
    ("auto_review", For::AgentClis, Sharing::Whole),
    ("tools", For::BuiltInAgent, Sharing::Whole),
    ("repairs", For::Agents, Sharing::Whole),
    ("with", For::All, Sharing::Never),
    ("needs", For::All, Sharing::Never),
    ("after", For::All, Sharing::Never),
    ("if", For::All, Sharing::Never),
    ("each", For::All, Sharing::Never),
    ("parallel", For::Each, Sharing::Whole),
    ("item_key", For::Each, Sharing::Never),
    ("min_success", For::Each, Sharing::Whole),
    ("max_items", For::Each, Sharing::Whole),
    ("on_demand", For::Processes, Sharing::Never),
    ("request", For::OnDemand, Sharing::Never),
    ("delegates", For::Processes, Sharing::Never),
    ("result", For::Answering, Sharing::Never),
    ("checks", For::Answering, Sharing::Never),
    ("files", For::Processes, Sharing::Never),
    ("report", For::Commands, Sharing::Whole),
    ("ttl", For::All, Sharing::Whole),
    ("retries", For::Repeatable, Sharing::Whole),
    ("timeout", For::Processes, Sharing::Whole),
    ("idle_timeout", For::Processes, Sharing::Whole),
    ("on_refusal", For::All, Sharing::Whole),
    ("send_back", For::All, Sharing::Never),
    ("stop_if", For::All, Sharing::Never),
    ("remember", For::All, Sharing::Never),
    ("once", For::Processes, Sharing::Never),
    ("lock", For::Processes, Sharing::Whole),
    ("runs_on", For::Processes, Sharing::Whole),
    ("irreversible", For::Processes, Sharing::Never),
    ("budget", For::Processes, Sharing::ByKey),
    ("providers", For::Processes, Sharing::Whole),
    ("keep_prompts", For::Processes, Sharing::Whole),
    ("env", For::Processes, Sharing::ByKey),
    ("secrets", For::Processes, Sharing::Whole),
    ("workdir", For::Processes, Sharing::Whole),
    ("workspace", For::Processes, Sharing::Whole),
    ("read", For::Processes, Sharing::Whole),
    ("network", For::Processes, Sharing::Whole),
    ("limits", For::Processes, Sharing::ByKey),
];

/// A call is started by its caller, answers only to it, and may be dropped or made again.
const NOT_ON_DEMAND: [&str; 10] = [
    "each",
    "if",
    "on_refusal",
    "send_back",
    "stop_if",
    "remember",
    "once",
    "lock",
    "irreversible",
    "ttl",
];

const MAX_JOBS: usize = 100_000;
const KINDS: [&str; 5] = ["run", "prompt", "prompt_file", "ask", "workflow"];
pub(crate) const BUILT_IN_AGENT: &str = "builtin";

fn rule(key: &str) -> (For, Sharing) {
    let rule = KEYS.iter().find(|(name, ..)| *name == key);
    rule.map_or((For::All, Sharing::Never), |&(_, jobs, sharing)| (jobs, sharing))
}

pub(crate) fn can_be_default(key: &str) -> bool {
    rule(key).1 != Sharing::Never
}

/// What decides which keys apply to a job.
struct Traits {
    is_command: bool,
    is_agent: bool,
    is_workflow: bool,
    is_built_in: bool,
    has_each: bool,
    irreversible: bool,
    on_demand: bool,
}

impl Traits {
    /// None unless the job is of exactly one kind.
    fn of(job: &[Entry], defaults: &[Entry]) -> Option<Self> {
        let mut kinds = KINDS.into_iter().filter(|kind| get(job, kind).is_some());
        let kind = kinds.next().filter(|_| kinds.next().is_none())?;
        let agent = get(job, "agent").or(get(defaults, "agent")).and_then(Node::text);
        let is_set = |key| get(job, key).and_then(Node::boolean) == Some(true);
        Some(Self {
            is_command: kind == "run",
            is_agent: kind.starts_with("prompt"),
            is_workflow: kind == "workflow",
            is_built_in: agent.is_none_or(|agent| agent == BUILT_IN_AGENT),
            has_each: get(job, "each").is_some(),
            irreversible: is_set("irreversible"),
            on_demand: is_set("on_demand") && !matches!(kind, "ask" | "workflow"),
        })
    }

    /// Why a key does not apply to this job.
    fn objection(&self, Entry { key, value, .. }: &Entry) -> Option<&'static str> {
        let is_ask = !self.is_command && !self.is_agent;
        let (applies, reason) = match rule(key).0 {
            _ if self.on_demand && NOT_ON_DEMAND.contains(&key.as_str()) => {
                (false, "does not apply to an `on_demand` job, which answers only to its caller")
            }
            _ if self.on_demand && key == "workspace" => (
                value.text() != Some("write"),
                "cannot be `write` in an `on_demand` job, which runs while its caller does",
            ),
            For::OnDemand => (self.on_demand, "applies only to a job with `on_demand: true`"),
            For::All => return None,
            For::Each => (self.has_each, "applies only to a job with `each`"),
            For::Answering => (
                !self.is_workflow,
                "does not apply to a `workflow` job, whose result is its `outputs`",
            ),
            _ if self.is_workflow => {
                (false, "does not apply to a `workflow` job, only to the jobs within it")
            }
            _ if is_ask => (false, "does not apply to an `ask` job, which starts no process"),
            For::Processes => return None,
            For::Commands => (self.is_command, "applies only to a `run` job"),
            For::Repeatable => (
                !self.irreversible,
                "does not apply to an `irreversible` job, which starts at most once",
            ),
            _ if self.is_command => (false, "applies only to a job with a prompt"),
            For::Agents => return None,
            For::BuiltInAgent => (self.is_built_in, "applies only to the built-in agent"),
            For::AgentClis => {
                (!self.is_built_in, "applies only to an agent CLI, named with `agent`")
            }
        };
        (!applies).then_some(reason)
    }
}

fn get<'a>(entries: &'a [Entry], key: &str) -> Option<&'a Node> {
    entries.iter().find(|entry| entry.key == key).map(|entry| &entry.value)
}

/// Leaves each job of `workflow` with the keys that apply to it, its defaults among them. False if
/// the workflow is too large for that.
pub(crate) fn apply(workflow: &mut [Entry], files: &mut Files, problems: &mut Problems) -> bool {
    let known = KEYS.map(|(name, ..)| name);
    let mut defaults = Vec::new();
    if let Some(entries) = section(workflow, "defaults") {
        keep_known_keys(entries, &known, problems);
        for entry in entries.extract_if(.., |entry| !can_be_default(&entry.key)) {
            let message = format!("`{}` cannot be a default", entry.key);
            problems.add(Code::MisplacedKey, entry.key_span, message, "set it on each job");
        }
        defaults.clone_from(entries);
    }
    let weight = defaults.iter().map(|entry| entry.value.weight()).sum();

    let Some(jobs) = section(workflow, "jobs") else { return true };
    if let Some(extra) = jobs.get(MAX_JOBS) {
        let message = format!("the workflow has more than {MAX_JOBS} jobs");
        problems.add(
            Code::TooLarge,
            extra.key_span,
            message,
            "make jobs that are alike one job with `each`",
        );
        return false;
    }
    for job in jobs {
        let Some(entries) = job.value.entries_mut() else { continue };
        let written = entries.len();
        keep_known_keys(entries, &known, problems);
        let Some(traits) = Traits::of(entries, &defaults) else {
            // A key that was dropped is most likely the kind under another name.
            if entries.len() == written {
                report_kinds(job, problems);
            }
            continue;
        };
        entries.retain(|entry| {
            let Some(reason) = traits.objection(entry) else { return true };
            // Saying that it is off is no mistake.
            if entry.value.boolean() != Some(false) && entry.value.text() != Some("0") {
                let message = format!("`{}` {reason}", entry.key);
                problems.add(Code::MisplacedKey, entry.key_span, message, "remove it");
            }
            false
        });
        if !files.expand(weight, job.key_span, problems) {
            return false;
        }
        for default in defaults.iter().filter(|entry| traits.objection(entry).is_none()) {
            inherit(entries, default);
        }
    }
    true
}

fn section<'a>(workflow: &'a mut [Entry], key: &str) -> Option<&'a mut Vec<Entry>> {
    workflow.iter_mut().find(|entry| entry.key == key)?.value.entries_mut()
}

fn report_kinds(job: &Entry, problems: &mut Problems) {
    let Content::Map(entries) = &job.value.content else { return };
    let kinds: Vec<_> = entries.iter().filter(|entry| KINDS.contains(&&*entry.key)).collect();
    match kinds[..] {
        [first, second, ..] => problems.add(
            Code::MisplacedKey,
            second.key_span,
            format!("`{}` has both `{}` and `{}`", job.key, first.key, second.key),
            "a job is of one kind: keep one, or make two jobs",
        ),
        _ => problems.add(
            Code::MissingKey,
            job.key_span,
            format!("`{}` does not say what it does", job.key),
            "add `run`, `prompt`, `prompt_file`, `ask` or `workflow`",
        ),
    }
}

fn inherit(job: &mut Vec<Entry>, default: &Entry) {
    let Some(own) = job.iter_mut().find(|entry| entry.key == default.key) else {
        return job.push(default.clone());
    };
    if rule(&default.key).1 == Sharing::ByKey
        && let Content::Map(shared) = &default.value.content
    {
        merge(&mut own.value, shared);
    }
}

/// At any depth, so that a job's limit for one model leaves the default for another in place.
fn merge(own: &mut Node, shared: &[Entry]) {
    if matches!(own.content, Content::Null) {
        own.content = Content::Map(Vec::new());
    }
    let Some(entries) = own.entries_mut() else { return };
    let taken: HashMap<_, _> = entries.iter().map(|entry| entry.key.clone()).zip(0..).collect();
    for entry in shared {
        match (taken.get(&entry.key), &entry.value.content) {
            (None, _) => entries.push(entry.clone()),
            (Some(&at), Content::Map(shared)) => merge(&mut entries[at].value, shared),
            (Some(_), _) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_lists_of_keys_agree_with_the_format() {
        let schema = crate::json_schema();
        let keys = |of: &serde_json::Value| -> Vec<_> {
            of["properties"].as_object().unwrap().keys().cloned().collect()
        };

        assert_eq!(keys(&schema), crate::syntax::WORKFLOW_KEYS);
        assert_eq!(keys(&schema["definitions"]["Job"]), super::KEYS.map(|(name, ..)| name));
    }
}
