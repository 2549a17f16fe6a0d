//! Fixes for what the gate refused. Every budget holds, so each one that is too low is raised.

use sekisho_gate::code;
use sekisho_protocol::{Json, Spend, Usd};
use sekisho_runner::RUN_ACCOUNT;
use serde::Deserialize;

use super::{Edit, Fix, Fixer, HEADROOM, round_up};
use crate::why::written::{Setting, with_entry};

impl Fixer<'_> {
    pub(super) fn of_budget(&self) -> Vec<Fix> {
        let job = self.job();
        let model = self.context("model").as_str().unwrap_or_default();
        match &*self.case.refusal.code {
            code::INPUT_TOO_LARGE => {
                let edits = self.room_for_input(model);
                let or =
                    if edits.is_empty() { ", or use a model with a larger window" } else { "" };
                let less = self.rerun(format!("give it less at once, as with `each`{or}"), None);
                let more =
                    (!edits.is_empty()).then(|| self.rerun("let a send of that size pass", edits));
                more.into_iter().chain([less]).collect()
            }
            code::MODEL_NOT_ALLOWED if !self.context("setting").is_null() => {
                let named =
                    format!("{}/{model}", self.context("provider").as_str().unwrap_or_default());
                let lists = job.budgets(&["allow_models"]);
                let edits = lists.iter().map(|list| list.set(with_entry(list.value, &named)));
                vec![self.rerun("allow that model, if the job is meant to use it", edits)]
            }
            code::UNMEASURED_INPUT => {
                let edit = job.own(&["budget", "allow_unmeasured"]).set(true);
                vec![
                    self.rerun(
                        "let it pass unmeasured, outside the limit on a send's size",
                        [edit],
                    ),
                ]
            }
            code::TOO_MANY_SENDS => {
                let limit = self.context("limit").as_u64().unwrap_or_default();
                let more = limit.saturating_mul(HEADROOM.into());
                let mut edits = self.raised("max_sends", more, more);
                if edits.is_empty() {
                    edits.push(job.own(&["budget", "max_sends"]).set(more));
                }
                vec![self.rerun("allow more sends, unless it is going round in circles", edits)]
            }
            code::SPEND_LIMIT => vec![self.room_to_spend()],
            _ => vec![self.rerun("change the request, or the `budget`", None)],
        }
    }

    pub(super) fn of_cut_off(&self, cap: Option<u64>) -> Vec<Fix> {
        let shorter =
            self.rerun("ask for a shorter reply, or in a script raise the request's own cap", None);
        let Some(cap) = cap else { return vec![shorter] };
        let edits = self.raised("max_output_tokens", cap + 1, cap.saturating_mul(HEADROOM.into()));
        let longer = (!edits.is_empty()).then(|| self.rerun("allow a longer reply", edits));
        longer.into_iter().chain([shorter]).collect()
    }

    fn room_for_input(&self, model: &str) -> Vec<Edit> {
        let number = |key| self.context(key).as_u64().unwrap_or_default();
        let input = number("estimate").saturating_add(number("margin"));
        let window = input.saturating_add(number("reserve"));
        // A conversation goes on growing after the send that was refused.
        let ample = |tokens: u64| round_up(tokens.saturating_add(tokens / 2));
        match self.context("setting").as_str().unwrap_or("catalogue") {
            // The model's own window, which no setting widens.
            setting if setting.starts_with("catalogue") => Vec::new(),
            setting if setting.starts_with("default") => {
                let key = ["budget", "models", model, "max_input_tokens"];
                vec![self.job().of_run(&key).set(ample(input))]
            }
            _ => [
                self.raised("max_input_tokens", input, ample(input)),
                self.raised("context_tokens", window, ample(window)),
            ]
            .concat(),
        }
    }

    /// Sets `key` to `value` wherever it is below `needed`, in general or for the model at fault.
    fn raised(&self, key: &str, needed: u64, value: u64) -> Vec<Edit> {
        let setting = self.context("setting").as_str().unwrap_or_default();
        let entry =
            setting.split_once("budget.models.").and_then(|(_, rest)| rest.rsplit_once('.'));
        let model = entry.map(|(model, _)| model).or(self.context("model").as_str());
        let job = self.job();
        let mut settings = job.budgets(&[key]);
        settings.extend(model.into_iter().flat_map(|model| job.budgets(&["models", model, key])));
        settings.retain(|setting| setting.value.as_u64().is_some_and(|limit| limit < needed));
        settings.iter().map(|setting| setting.set(value)).collect()
    }

    fn room_to_spend(&self) -> Fix {
        let (job, advice) = (self.job(), "allow it to spend more");
        let spend = |key| Spend::deserialize(self.context(key)).unwrap_or_default();
        // What was spent will be spent again, and the send must have room for its whole reply.
        let enough = spend("used") + spend("used") + spend("wanted");
        let entry = self.context("entry").as_str().map(|model| ["models", model]);
        let is_of_run = self.context("account").as_str().map(|account| account == RUN_ACCOUNT);
        let limits = |key: &'static str| {
            let path: Vec<_> = entry.into_iter().flatten().chain([key]).collect();
            let mut limits = job.budgets(&path);
            // Where a reply was cut short, the refusal does not say by which limit.
            limits.retain(|limit| is_of_run.is_none_or(|is_of_run| is_of_run != limit.is_of_job()));
            if self.context("setting").as_str().is_some_and(|setting| setting != key) {
                limits.clear();
            }
            limits
        };
        let dollars = |limit: &Setting| {
            let limit = Usd::deserialize(limit.value).unwrap_or_default();
            self.more_dollars(
                limit.max(
                    self.run.max_cost.filter(|_| is_of_run != Some(false)).unwrap_or_default(),
                ),
                enough.cost,
            )
        };
        let tokens = |limit: &Setting| {
            let more = limit.value.as_u64().unwrap_or_default().saturating_mul(self.factor());
            round_up(more.max(enough.tokens))
        };
        let (costs, totals) = (limits("max_cost"), limits("max_total_tokens"));
        let is_runs_cost = entry.is_none()
            && totals.is_empty()
            && is_of_run != Some(false)
            && !costs.iter().any(Setting::is_of_job);
        if is_runs_cost && self.is_resumable() {
            let more = dollars(&job.of_run(&["budget", "max_cost"]));
            return Fix::command(
                advice,
                format!("sekisho resume {} --max-cost {more}", self.run.id),
            );
        }
        let costs = costs.iter().map(|limit| limit.set(dollars(limit)));
        self.rerun(advice, costs.chain(totals.iter().map(|limit| limit.set(tokens(limit)))))
    }

    fn factor(&self) -> u64 {
        if self.context("wanted").is_null() { HEADROOM.into() } else { 2 }
    }

    fn more_dollars(&self, limit: Usd, enough: Usd) -> Json {
        let nanos = limit.nanos().saturating_mul(self.factor()).max(enough.nanos());
        let cent = 10_000_000;
        f64::from(Usd::from_nanos(round_up(nanos).div_ceil(cent).max(1).saturating_mul(cent)))
            .into()
    }
}
