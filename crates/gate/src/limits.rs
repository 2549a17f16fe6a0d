//! The limits that apply to one model in one session: the smallest of all that are set.

use std::borrow::Cow;

use sekisho_estimate::catalogue::Facts;
use sekisho_protocol::{Budget, Margin, ModelName, Price};

use crate::pattern::covers;

/// For a model of whose window neither a budget nor the catalogue knows.
const DEFAULT_MAX_INPUT_TOKENS: u64 = 128_000;
const DEFAULT_MAX_OUTPUT_TOKENS: u64 = 32_000;

/// The budgets of a session. They never change once it has begun.
pub(crate) struct Budgets {
    pub workflow: Budget,
    pub job: Budget,
}

/// A value, and the setting that it came from.
#[derive(Clone, Debug)]
pub(crate) struct Setting {
    pub value: u64,
    pub name: Cow<'static, str>,
}

/// The budgets that speak of one model, from the most general to the most specific.
pub(crate) struct Layers<'a> {
    layers: Vec<Layer<'a>>,
    model: &'a ModelName,
}

struct Layer<'a> {
    path: &'static str,
    /// Its key, if it stands under `models`.
    model: Option<&'a str>,
    budget: &'a Budget,
}

impl Layer<'_> {
    fn scope(&self) -> Scope {
        if self.model.is_some() { Scope::ThisModel } else { Scope::AllModels }
    }

    fn name(&self, key: &str) -> String {
        match self.model {
            Some(model) => format!("{}.models.{model}.{key}", self.path),
            None => format!("{}.{key}", self.path),
        }
    }
}

pub(crate) struct Limits {
    /// The most that the estimate and its margin may come to.
    pub input: Setting,
    pub context: Option<u64>,
    pub reserve: u64,
    /// The highest output cap that the gate would write.
    pub max_output: u64,
    /// A budget bounds the output by itself, whether or not there is a spend limit.
    pub bounds_output: bool,
}

impl Budgets {
    pub(crate) fn layers<'a>(&'a self, model: &'a ModelName) -> Layers<'a> {
        let budgets = [("budget", &self.workflow), ("job.budget", &self.job)];
        let mut layers =
            Vec::from(budgets.map(|(path, budget)| Layer { path, model: None, budget }));
        for (path, budget) in budgets {
            let entries = budget.models.iter().filter(|(key, _)| covers(key, model));
            layers.extend(entries.map(|(key, budget)| Layer { path, model: Some(key), budget }));
        }
        layers.sort_by_key(|layer| layer.model.map(|key| !key.contains('*')));
        Layers { layers, model }
    }
}

impl Layers<'_> {
    pub(crate) fn limits(&self, facts: Option<&Facts>) -> Limits {
        let published = |name: &'static str, value: Option<u64>| {
            value.map(|value| Setting { value, name: name.into() })
        };
        let set_context = self.smallest("context_tokens", |budget| budget.context_tokens);
        let set_output = self.values(|budget| budget.max_output_tokens).min();
        let bounds_output = set_context.is_some() || set_output.is_some();
        let reserve = self.values(|budget| budget.output_reserve).max().unwrap_or(0);

        let context = smaller(
            set_context,
            published("catalogue.context_tokens", facts.and_then(|facts| facts.context_tokens)),
        );
        let max_input = smaller(
            self.smallest("max_input_tokens", |budget| budget.max_input_tokens),
            published("catalogue.max_input_tokens", facts.and_then(|facts| facts.max_input_tokens)),
        );
        let window = context.as_ref().map(|context| context.value);
        let beside_reserve = context
            .map(|context| Setting { value: context.value.saturating_sub(reserve), ..context });
        let model_output = facts.and_then(|facts| facts.max_output_tokens).unwrap_or(u64::MAX);
        Limits {
            input: smaller(max_input, beside_reserve).unwrap_or_else(|| Setting {
                value: DEFAULT_MAX_INPUT_TOKENS,
                name: "default.max_input_tokens".into(),
            }),
            context: window,
            reserve,
            max_output: set_output
                .unwrap_or(DEFAULT_MAX_OUTPUT_TOKENS)
                .max(reserve)
                .min(model_output),
            bounds_output,
        }
    }

    pub(crate) fn margin(&self, estimate: u64) -> u64 {
        let margins = self.values(|budget| budget.margin).map(|margin| margin.of(estimate));
        margins.max().unwrap_or_else(|| Margin::default().of(estimate))
    }

    /// The `allow_models` that leaves this model out, if one does.
    pub(crate) fn excluded_by(&self) -> Option<(String, &[String])> {
        self.layers.iter().find_map(|layer| {
            let allowed = layer.budget.allow_models.as_deref()?;
            let listed = allowed.iter().any(|pattern| covers(pattern, self.model));
            (!listed).then(|| (layer.name("allow_models"), allowed))
        })
    }

    pub(crate) fn narrows_models(&self) -> bool {
        self.layers.iter().any(|layer| layer.budget.allow_models.is_some())
    }

    pub(crate) fn allows_unmeasured(&self) -> bool {
        self.values(|budget| budget.allow_unmeasured).last().unwrap_or(false)
    }

    /// Every `max_sends` that this model's sends count towards.
    pub(crate) fn send_limits(&self) -> impl Iterator<Item = (Setting, Scope)> {
        self.layers.iter().filter_map(|layer| {
            let limit =
                Setting { value: layer.budget.max_sends?, name: layer.name("max_sends").into() };
            Some((limit, layer.scope()))
        })
    }

    pub(crate) fn price(&self, scope: Scope) -> Option<Price> {
        let layers = self.layers.iter().filter(|layer| layer.scope() == scope);
        layers.filter_map(|layer| layer.budget.price).next_back()
    }

    fn values<T>(&self, get: impl Fn(&Budget) -> Option<T>) -> impl Iterator<Item = T> {
        self.layers.iter().filter_map(move |layer| get(layer.budget))
    }

    fn smallest(&self, key: &str, get: impl Fn(&Budget) -> Option<u64>) -> Option<Setting> {
        let set = self.layers.iter().filter_map(|layer| Some((get(layer.budget)?, layer)));
        let (value, layer) = set.min_by_key(|(value, _)| *value)?;
        Some(Setting { value, name: layer.name(key).into() })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    AllModels,
    ThisModel,
}

fn smaller(a: Option<Setting>, b: Option<Setting>) -> Option<Setting> {
    a.into_iter().chain(b).min_by_key(|setting| setting.value)
}
