//! A job as a whole, and its `with`.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::Lowering;
use crate::{
    Binding, Command, Each, Job, Kind,
    diagnostic::Code,
    draft::{Draft, Entry, LinkKind, Role},
    input_variable,
    nesting::{Inner, tighten},
    syntax,
    yaml::{At, Either},
};

const MAX_ITEMS: usize = 10_000;

impl<'a> Lowering<'a, '_, '_> {
    pub(super) fn job(
        &mut self,
        name: &'a At<String>,
        written: &'a syntax::Job,
    ) -> (Job, Draft<'a>) {
        self.check_name(name, "a job");
        if name.value == "runner" {
            let message = "`runner` cannot name a job, since messages call the Runner that";
            self.problems.add(Code::InvalidName, name.span, message, "choose another name");
        }
        for (list, by) in [(&written.needs, LinkKind::Needs), (&written.after, LinkKind::After)] {
            for need in list.items() {
                self.link(&need.value, need.span, by);
            }
        }

        // In the order of evaluation, since each may read the one before.
        let condition = self.expression(&written.condition, Role::Condition);
        let each = self.each(written);
        let with = self.with(written);
        let kind = self.kind(name, written);
        let kind_is_unknown = kind.is_none();
        let kind = kind.unwrap_or(Kind::Run(Command::Argv(Vec::new())));
        let (reply, reply_is_known) = self.reply(written, &kind);

        let mut budget = written.budget.cloned().unwrap_or_default();
        tighten(
            &mut budget,
            self.around.limits,
            written.budget.span().unwrap_or(name.span),
            self.problems,
        );
        let remember = written.remember.entries().filter_map(|(key, value)| {
            Some((key.value.clone(), self.expression(value, Role::Remember(&key.value))?))
        });
        let job = Job {
            remember: remember.collect(),
            name: name.value.clone(),
            description: written.description.cloned(),
            needs: Vec::new(),
            is_fallback: false,
            on_demand: self.on_demand(written),
            delegates: self.delegates(written),
            process: self.process(written, &kind),
            budget,
            retries: written.retries.cloned().unwrap_or(0),
            ttl: written.ttl.get().map(|time| time.0),
            on_refusal: self.on_refusal(&name.value, written),
            send_back: self.send_back(written, &kind),
            stop_if: self.expression(&written.stop_if, Role::Verdict),
            once: self.expression(&written.once, Role::Once),
            lock: self.word(&written.lock, "lock"),
            runs_on: written.runs_on.items().filter_map(|label| self.label(label)).collect(),
            kind,
            with,
            condition,
            each,
            reply,
            irreversible: written.irreversible.cloned().unwrap_or(false),
        };
        // Drained, so that each takes only the room that it needs.
        let (sites, links) = (Box::from_iter(self.sites.drain(..)), self.links.drain(..).collect());
        let reply_is_unknown = kind_is_unknown || !reply_is_known;
        let entries =
            sites.iter().zip(0..).filter_map(|(site, at)| Some((site.entry()?.name, at))).collect();
        (
            job,
            Draft {
                name,
                written,
                inner: self.inner(&name.value, written),
                sites,
                entries,
                links,
                reply_is_unknown,
            },
        )
    }

    pub(super) fn inner(&self, name: &str, written: &syntax::Job) -> Option<&'a Inner> {
        written.workflow.get().and(self.around.inners.get(name)).map(|inner| &**inner)
    }

    fn kind(&mut self, name: &At<String>, written: &'a syntax::Job) -> Option<Kind> {
        if let Some(inner) = self.inner(&name.value, written) {
            return Some(Kind::Workflow(inner.plan.clone()));
        }
        if let Some(command) = self.command(&written.run, "run") {
            return Some(Kind::Run(command));
        }
        if let Some(question) = written.ask.at() {
            self.require_text(question.span, &question.value, "ask");
            return Some(Kind::Ask(self.template_at(question.span, &question.value)));
        }
        self.agent(name, written).map(Kind::Agent)
    }

    fn each(&mut self, written: &'a syntax::Job) -> Option<Each> {
        let items = self.expression(&written.each, Role::Each);
        let key = self.expression(&written.item_key, Role::ItemKey);
        let parallel = self.positive(&written.parallel, "parallel");
        let max_items = self.positive(&written.max_items, "max_items").unwrap_or(MAX_ITEMS);
        if let Some(least) = written.min_success.at().filter(|least| least.value > max_items) {
            let message = format!("`min_success` is more than `max_items`, which is {max_items}");
            self.problems.add(
                Code::InvalidValue,
                least.span,
                message,
                "lower it, or raise `max_items`",
            );
        }
        Some(Each {
            items: items?,
            key,
            parallel,
            min_success: written.min_success.cloned(),
            max_items,
        })
    }

    fn with(&mut self, written: &'a syntax::Job) -> IndexMap<String, Binding> {
        self.check_input_names(written);
        let bindings = written.with.entries().filter_map(|(name, binding)| {
            let mut entry = Entry { name: &name.value, required: true, level: None, schema: None };
            let mut allow_unused = false;
            let (span, source) = match binding.at()? {
                At { span, value: Either::Short(source) } => (*span, source),
                At { value: Either::Long(long), .. } => {
                    entry.required = long.required.cloned().unwrap_or(true);
                    entry.level = long.level.cloned();
                    entry.schema = long.schema.at().and_then(|schema| {
                        let value = self.schemas.of_input(schema, self.files, self.problems)?;
                        Some(At { span: schema.span, value })
                    });
                    allow_unused = long.allow_unused.cloned().unwrap_or(false);
                    long.from.at().map(|from| (from.span, &from.value))?
                }
            };
            let (required, schema) = (entry.required, entry.schema.clone().map(|at| at.value));
            let from = self.expression_at(span, source, Role::With(entry))?;
            Some((name.value.clone(), Binding { from, required, allow_unused, schema }))
        });
        let mut bindings: IndexMap<_, _> = bindings.collect();
        bindings.shrink_to_fit();
        bindings
    }

    fn check_input_names(&mut self, written: &syntax::Job) {
        let mut owners = HashMap::new();
        for (name, _) in written.with.entries() {
            self.check_name(name, "an input");
            let variable = input_variable(&name.value);
            for variable in [format!("{variable}_FILE"), variable].into_iter().rev() {
                if let Some(other) = owners.insert(variable.clone(), &name.value) {
                    let message =
                        format!("`{other}` and `{}` would both set `{variable}`", name.value);
                    let fix = "rename one: only ASCII letters and digits tell variables apart, in any case";
                    self.problems.add(Code::NameCollision, name.span, message, fix);
                    break;
                }
            }
        }
    }
}
