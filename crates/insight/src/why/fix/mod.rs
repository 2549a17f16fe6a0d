//! What to do next. A run keeps the definitions that it started with, so an edit is followed by
//! `rerun`, and any other fix by `resume`.

mod budget;
mod permission;

use jiff::SignedDuration;
use sekisho_engine::{Phase, Run, TaskState, Wait};
use sekisho_gate::code as gate;
use sekisho_protocol::{Json, Origin, code};

use super::{
    Edit, Fix, Layer,
    blame::Case,
    decisions,
    written::{Files, Written},
};
use crate::text::shell_word;

/// A limit that was reached is raised this many times over, since nobody knows what was needed.
const HEADROOM: u32 = 4;

impl Fix {
    pub(super) fn command(advice: impl Into<String>, command: String) -> Self {
        Self { advice: advice.into(), edits: Vec::new(), command: Some(command) }
    }
}

/// `stop` is the task at which the run came to a halt, which the cause may be far beneath.
pub(super) fn propose(run: &Run, files: &Files, case: &Case, stop: &TaskState) -> Vec<Fix> {
    let fixer = Fixer { run, files, case, stop };
    let mut fixes = match (case.layer, case.refusal.origin) {
        (Layer::Permission, _) if case.denial.is_some() => Vec::new(),
        (Layer::Provider, _) => fixer.of_provider(),
        (_, Origin::Budget) => fixer.of_budget(),
        (_, Origin::Agent) => fixer.of_own_refusal(),
        _ => fixer.of_code(),
    };
    fixes.extend(case.denial.iter().flat_map(|denial| fixer.of_denial(denial)));
    match stop.phase {
        // Nothing may be done again until someone has said what happened.
        Phase::Waiting(Wait::Resolution) => {
            fixes.retain(|fix| !fix.edits.is_empty());
            fixes.splice(0..0, decisions(run, stop));
        }
        Phase::Waiting(Wait::Escalation) => {
            let mut choices = decisions(run, stop);
            choices.retain(|choice| fixes.iter().all(|fix| fix.command != choice.command));
            fixes.extend(choices);
        }
        _ => {}
    }
    fixes
}

struct Fixer<'a> {
    run: &'a Run,
    files: &'a Files<'a>,
    case: &'a Case<'a>,
    stop: &'a TaskState,
}

impl Fixer<'_> {
    fn job(&self) -> Written<'_> {
        self.files.job(&self.case.performer)
    }

    fn context(&self, key: &str) -> &Json {
        &self.case.refusal.context[key]
    }

    /// For a change to the workflow or its files.
    fn rerun(&self, advice: impl Into<String>, edits: impl IntoIterator<Item = Edit>) -> Fix {
        let (id, advice) = (self.run.id, advice.into());
        if self.run.start.exec {
            let advice = format!("{advice} (for `sekisho exec`, that is one of its options)");
            return Fix { advice, edits: Vec::new(), command: None };
        }
        let outermost = self.case.name.steps().next().map_or("", |(job, _)| job);
        let rerun = match self.context("rerun").as_str() {
            // A job's own refusal may say anything, and must not get to name a command.
            Some(rerun) if self.case.refusal.origin != Origin::Agent => rerun.to_owned(),
            // What has a result would otherwise keep it.
            _ if self.stop.has_succeeded() => {
                format!("sekisho rerun {id} --from {}", shell_word(outermost))
            }
            _ => format!("sekisho rerun {id}"),
        };
        let (advice, command) = match self.stop.phase {
            Phase::Waiting(Wait::Resolution) => (
                format!("if it did not, {advice}"),
                format!("sekisho resolve {id} {} --fail; {rerun}", shell_word(&self.stop.name)),
            ),
            _ => (advice, rerun),
        };
        Fix { advice, edits: edits.into_iter().collect(), command: Some(command) }
    }

    /// For a change outside the workflow, or none at all.
    fn again(&self, advice: impl Into<String>) -> Fix {
        let (id, name) = (self.run.id, shell_word(&self.stop.name));
        let has_persons_word =
            self.stop.refusal.as_ref().is_some_and(|it| it.origin == Origin::Person);
        match self.stop.phase {
            Phase::Waiting(Wait::Escalation) => {
                Fix::command(advice, format!("sekisho resolve {id} {name} --retry"))
            }
            _ if self.is_resumable() && !has_persons_word => {
                Fix::command(advice, format!("sekisho resume {id}"))
            }
            _ => self.rerun(advice, None),
        }
    }

    /// Other jobs have gone on from a refusal that was handled, so `resume` leaves it be.
    fn is_resumable(&self) -> bool {
        let whole = &self.run.jobs[&self.stop.name.job].whole;
        let is_settled =
            self.stop.refusal.as_deref().is_some_and(|it| code::ROUNDS_EXHAUSTED.is(it));
        let is_handled = self.stop.has_succeeded()
            || matches!(whole.phase, Phase::Gathered | Phase::Refused { tolerated: true });
        !self.run.status.is_final() && !is_handled && !is_settled
    }

    fn of_own_refusal(&self) -> Vec<Fix> {
        vec![
            self.rerun(
                "deal with what it says, in its prompt, its script or what it is given",
                None,
            ),
            self.again("if that has changed outside the workflow, have it tried again"),
        ]
    }

    fn of_provider(&self) -> Vec<Fix> {
        let last = self.case.sends.last().map(|sent| &sent.send);
        let provider =
            last.map_or("the provider".to_owned(), |send| format!("`{}`", send.provider));
        let other_model = || {
            let fix = self.rerun("use another model", None);
            Fix { command: fix.command.map(|rerun| rerun + " --model PROVIDER/MODEL"), ..fix }
        };
        let mut fixes = match (&*self.case.refusal.code, last.and_then(|send| send.status)) {
            _ if self.case.refusal.origin == Origin::Deadline => {
                let mut fixes = vec![self.again(format!("go on when {provider} answers again"))];
                fixes.extend(self.of_code());
                fixes
            }
            (gate::QUOTA_EXHAUSTED, _) => vec![self.again(match self.stop.phase {
                Phase::Waiting(Wait::Parked(Some(until))) => {
                    format!("go on when the quota at {provider} is renewed, at {until:.0}")
                }
                _ => format!("add credit or raise the quota at {provider}, and go on"),
            })],
            (gate::KEY_REJECTED, _) | (_, Some(401 | 403)) => {
                vec![
                    self.again(format!("give the Runner a key that {provider} accepts, and go on")),
                ]
            }
            (gate::CUT_OFF, _) => self.of_cut_off(last.and_then(|send| send.output_cap)),
            (gate::FILTERED, _) => {
                vec![self.rerun("reword the prompt, or leave out what set off the filter", None)]
            }
            (_, Some(400 | 404 | 422)) => {
                vec![self.rerun(
                    format!("mend what {provider} objects to, such as the model's name"),
                    None,
                )]
            }
            _ => vec![self.again(format!("go on when {provider} has recovered"))],
        };
        fixes.extend(self.case.task.and_then(|task| task.model.as_ref()).map(|_| other_model()));
        fixes
    }

    fn of_code(&self) -> Vec<Fix> {
        let refusal = self.case.refusal;
        let is = |code: code::Code| code.is(refusal);
        let is_agent = self.case.task.is_some_and(|task| task.model.is_some());
        let raise = |advice: &str, key: &[&str], value: Json| {
            vec![self.rerun(advice, [self.job().own(key).set(value)])]
        };
        let advise = |advice: &str| vec![self.rerun(advice, None)];
        match () {
            () if is(code::TIMEOUT) => raise("give it longer", &["timeout"], self.longer()),
            () if is(code::IDLE_TIMEOUT) => {
                raise("let it be silent for longer", &["idle_timeout"], self.longer())
            }
            () if is(code::EXPIRED) => advise("have a fresh result made"),
            () if is(code::LIMIT_EXCEEDED) => match self.higher_limit() {
                Some((key, value)) => raise("raise that limit", &["limits", key], value),
                None => advise("have it write large output to a file"),
            },
            () if is(code::TOO_MANY_ITEMS) => {
                let items = self.context("items").as_u64().unwrap_or_default();
                raise("allow that many, or filter the list", &["max_items"], round_up(items).into())
            }
            () if is(code::TOO_FEW_SUCCEEDED) => raise(
                "ask for no more than there are",
                &["min_success"],
                self.context("total").clone(),
            ),
            () if is(code::ROUNDS_EXHAUSTED) => {
                let rounds = self.context("rounds").as_u64().unwrap_or_default().saturating_mul(2);
                let mut fixes = raise("allow more rounds", &["send_back", "max"], rounds.into());
                fixes.extend(advise("put what the feedback keeps asking for into the prompt"));
                fixes
            }
            () if is(code::TOO_MANY_CALLS) || is(code::NOT_DELEGATED) => self.of_call(),
            () if is(code::CALLS_TOO_DEEP) => advise("have the jobs call each other less deeply"),
            () if is(code::SECRET_LEAKED) => advise("keep the secret out of its result and files"),
            () if is(code::RESULT_TOO_LARGE) => {
                advise("have it leave large data in a file under `files`")
            }
            () if is(code::INPUT_INVALID) => {
                advise("mend the `with` entry, or the job that it comes from")
            }
            () if is(code::INPUT_UNUSED) => self.of_unused_input(),
            () if is(code::EXPRESSION_FAILED) || is(code::BAD_ITEM_KEY) => {
                advise("mend the expression")
            }
            () if is(code::COMMAND_NOT_FOUND) => vec![
                self.again("install the program, or make it executable, and go on"),
                self.rerun(
                    "name it rightly, and list its folder under `read` if the job cannot see it",
                    None,
                ),
            ],
            () if is(code::SANDBOX_UNAVAILABLE) => vec![
                Fix::command("see what this machine lacks", "sekisho doctor".to_owned()),
                self.again("once that is mended, go on"),
            ],
            () if is(code::REJECTED) => advise(
                "deal with the objection: edit the job that must change, or name it under `--from`",
            ),
            () if is(code::NOT_REPEATED) => {
                advise("if it really is to be done a second time, say so")
            }
            () if is(code::NOT_DONE) => advise("have it done"),
            () if is(code::DONE_DIFFERENTLY) => {
                advise("let its contract accept the earlier result, or change its `once` key")
            }
            () if is(code::UNRESOLVED_ELSEWHERE) => {
                let [run, job] = ["run", "job"]
                    .map(|key| shell_word(self.context(key).as_str().unwrap_or_default()));
                let command =
                    format!("sekisho resolve {run} {job} --done; sekisho resume {}", self.run.id);
                vec![Fix::command(
                    "if it took effect there, say so, and if not, use `--fail`",
                    command,
                )]
            }
            () if refusal.origin == Origin::Contract && is_agent => vec![
                self.again("have the model try again"),
                self.rerun(
                    "make the prompt clearer, give it more `repairs`, or use a stronger model",
                    None,
                ),
            ],
            () if refusal.origin == Origin::Contract => {
                advise("mend the command or the contract, so that the one meets the other")
            }
            () => vec![
                self.again("mend what it complains of, and go on"),
                self.rerun("if that takes a change to the workflow, make it", None),
            ],
        }
    }

    fn longer(&self) -> Json {
        let since = self.case.attempt.map_or(self.case.message.timestamp, |it| it.timestamp);
        let took = self.case.message.timestamp.duration_since(since).as_secs().max(1);
        format!("{:#}", SignedDuration::from_secs(took.saturating_mul(HEADROOM.into())))
            .replace(' ', "")
            .into()
    }

    /// The refusal gives the limit as `limits` would have it: "its limit of 64MiB of memory".
    fn higher_limit(&self) -> Option<(&'static str, Json)> {
        let (_, limit) = self.case.refusal.reason.split_once("its limit of ")?;
        let (digits, rest) = limit.split_at(limit.find(|c: char| !c.is_ascii_digit())?);
        let amount = digits.parse::<u64>().ok()?.saturating_mul(HEADROOM.into());
        let unit = rest.split(' ').next().filter(|unit| !unit.is_empty()).unwrap_or("B");
        let key = ["processes", "memory", "disk"].into_iter().find(|key| rest.contains(key))?;
        Some((
            key,
            if key == "processes" { amount.into() } else { format!("{amount}{unit}").into() },
        ))
    }

    fn of_unused_input(&self) -> Vec<Fix> {
        let mut fixes = vec![
            self.rerun("give it an input that it can use, or tell it what this one is for", None),
        ];
        let violations = self.context("violations").as_array().into_iter().flatten();
        let unused = violations.filter(|it| it["code"] == code::INPUT_UNUSED.name);
        let job = self.job();
        let edits = unused.filter_map(|it| it["path"].as_str()).map(|name| {
            let entry = job.own(&["with", name]);
            match entry.value {
                Json::String(from) => {
                    entry.set(serde_json::json!({ "from": from, "allow_unused": true }))
                }
                _ => job.own(&["with", name, "allow_unused"]).set(true),
            }
        });
        fixes.push(self.rerun("let it do without", edits));
        fixes
    }
}

/// To two digits, as a person would write a limit.
fn round_up(amount: u64) -> u64 {
    let unit = 10u64.pow(amount.checked_ilog10().unwrap_or(0).saturating_sub(1));
    amount.div_ceil(unit).saturating_mul(unit)
}
