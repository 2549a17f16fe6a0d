//! Makes the plan's parts from what was written, each job on its own. Where something is wrong it is
//! reported and a harmless value stands in, so that the rest can still be checked.

mod agent;
mod calls;
mod flow;
mod inputs;
mod job;
mod process;
mod reply;
mod schedule;
mod schemas;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use indexmap::{IndexMap, IndexSet};
use sekisho_agent_cli::Definition;
use sekisho_contract::{Expr, ExprError, Template};
use sekisho_protocol::{Budget, Provider};

use self::schemas::Schemas;
use crate::{
    Command, JobIndex, Options, Plan,
    diagnostic::{Code, Problems},
    draft::{Draft, Link, LinkKind, Role, Site},
    nesting::Inners,
    source::{Files, Span},
    syntax,
    yaml::{At, Field, List},
};

const MAX_NAME_BYTES: usize = 128;
/// How `${{` is written where it is meant as text, in a template or anywhere else.
const ESCAPED_OPENING: &str = "${{ '${{' }}";

/// What a workflow file is lowered with, besides its own text.
pub(crate) struct Surroundings<'a> {
    pub(crate) whole: Span,
    /// The file's name without its extension.
    pub(crate) stem: &'a str,
    /// Relative to that of the outermost workflow.
    pub(crate) folder: &'a str,
    pub(crate) is_inner: bool,
    pub(crate) options: &'a Options,
    pub(crate) inners: &'a Inners<'a>,
    /// Those of the outermost workflow, and of those within this one.
    pub(crate) providers: &'a BTreeMap<String, Provider>,
    /// What holds for each job besides its own `budget`.
    pub(crate) limits: &'a Budget,
    /// Stands in for a job that could not be read at all.
    pub(crate) blank: &'a syntax::Job,
    /// The name of the job that stands for `outputs`.
    pub(crate) outputs: &'a At<String>,
}

/// The last job and its draft stand for `outputs`, so that those are checked like any expression.
pub(crate) fn lower<'a>(
    workflow: &'a syntax::Workflow,
    around: &'a Surroundings<'a>,
    files: &mut Files,
    problems: &mut Problems,
) -> (Plan, Vec<Draft<'a>>) {
    let blank = around.blank;
    let agents =
        workflow.agents.entries().map(|(name, agent)| (name.value.as_str(), agent.cloned()));
    let shared = around.providers.iter().map(|(name, provider)| (name.as_str(), Some(provider)));
    let providers =
        workflow.providers.entries().map(|(name, entry)| (name.value.as_str(), entry.get()));
    let mut lowering = Lowering {
        job_names: workflow.jobs.entries().map(|(name, _)| name.value.as_str()).collect(),
        agents: agents.collect(),
        providers: shared.chain(providers).collect(),
        defaults: workflow.defaults.get().unwrap_or(blank),
        schemas: Schemas::load(around.folder, files, problems),
        expressions: HashMap::new(),
        sites: Vec::new(),
        links: Vec::new(),
        around,
        files,
        problems,
    };

    if lowering.job_names.is_empty() && !workflow.jobs.is_broken() {
        let (span, fix) = (
            workflow.jobs.span().unwrap_or(Span { end: 0, ..around.whole }),
            "add one, as in `jobs: { hello: { run: echo hello } }`",
        );
        lowering.problems.add(Code::MissingKey, span, "the workflow has no jobs", fix);
    }
    let count = lowering.job_names.len() + 1;
    let mut lowered = (Vec::with_capacity(count), Vec::with_capacity(count));
    let written = workflow.jobs.entries().map(|(name, job)| (name, job.get().unwrap_or(blank)));
    lowered.extend(written.map(|(name, job)| lowering.job(name, job)));
    let outputs = workflow.outputs.entries().filter_map(|(name, expr)| {
        lowering.check_name(name, "an output");
        Some((name.value.clone(), lowering.expression(expr, Role::Output(&name.value))?))
    });
    let outputs = outputs.collect();
    lowered.extend([lowering.job(around.outputs, blank)]);
    let (jobs, drafts) = lowered;
    let mut providers = around.providers.clone();
    providers.extend(lowering.declared_providers(&workflow.providers));
    let state = workflow.state.entries().map(|(name, state)| {
        (name.value.clone(), state.get().map(|state| state.default.clone()).unwrap_or_default())
    });
    let inputs = lowering.inputs(&workflow.inputs);
    let plan = Plan {
        has_own_name: !workflow.name.is_absent(),
        name: lowering.word(&workflow.name, "name").unwrap_or_else(|| around.stem.to_owned()),
        description: workflow.description.cloned(),
        schedule: lowering.schedule(&workflow.schedule, &inputs),
        inputs,
        budget: workflow.budget.cloned().unwrap_or_default(),
        providers,
        state: state.collect(),
        notify: lowering.command(&workflow.notify, "notify"),
        outputs,
        jobs,
    };
    if workflow.name.is_absent() {
        require_name(workflow, lowering.problems);
    }
    (plan, drafts)
}

/// A file's name is neither unique nor lasting enough to decide what has already been done.
fn require_name(workflow: &syntax::Workflow, problems: &mut Problems) {
    let once = workflow.jobs.entries().find_map(|(_, job)| job.get()?.once.span());
    if let Some(span) = workflow.state.span().or(once) {
        let message = "`state` and `once` are kept under the workflow's `name`, and it has none";
        problems.add(Code::MissingKey, span, message, "add a `name` that no other workflow has");
    }
}

struct Lowering<'a, 'b, 'c> {
    job_names: IndexSet<&'a str>,
    /// None where the entry is broken.
    agents: IndexMap<&'a str, Option<Arc<Definition>>>,
    providers: IndexMap<&'a str, Option<&'a Provider>>,
    defaults: &'a syntax::Job,
    around: &'a Surroundings<'a>,
    schemas: Schemas,
    /// Parsing is the slow part of a check, and generated workflows repeat themselves.
    expressions: HashMap<&'a str, Result<Expr, ExprError>>,
    /// Those of the job in hand.
    sites: Vec<Site<'a>>,
    links: Vec<Link>,
    files: &'b mut Files<'c>,
    problems: &'b mut Problems,
}

impl<'a> Lowering<'a, '_, '_> {
    fn expression(&mut self, field: &'a Field<String>, role: Role<'a>) -> Option<Expr> {
        let At { span, value } = field.at()?;
        self.expression_at(*span, value, role)
    }

    fn expression_at(&mut self, holder: Span, source: &'a str, role: Role<'a>) -> Option<Expr> {
        let parsed = self.expressions.entry(source).or_insert_with(|| Expr::parse(source)).clone();
        let expr = parsed.map_err(|error| self.bad_expression(holder, source, &error)).ok()?;
        self.sites.push(Site { expr: expr.clone(), role, holder, offset: 0 });
        Some(expr)
    }

    fn template(&mut self, field: &Field<String>) -> Option<Template> {
        field.at().map(|text| self.template_at(text.span, &text.value))
    }

    fn template_at(&mut self, holder: Span, source: &str) -> Template {
        let template = Template::parse(source).unwrap_or_else(|error| {
            self.bad_expression(holder, source, &error);
            Template::literal(source)
        });
        let site = |(offset, expr): (_, &Expr)| Site {
            expr: expr.clone(),
            role: Role::Text,
            holder,
            offset,
        };
        self.sites.extend(template.exprs_with_offsets().map(site));
        template
    }

    fn bad_expression(&mut self, holder: Span, source: &str, error: &ExprError) {
        let span = self.files.place(holder, 0, source, &error.range);
        let fix = "write a CEL expression, with quotes around any text in it, as in `inputs.tone == 'plain'`";
        let message = match source.trim_start().starts_with("${{")
            && error.range.start == 0
            && error.message.contains("bare")
        {
            true => "an expression stands bare here; remove the `${{` and `}}`",
            false => &error.message,
        };
        self.problems.add_advised(Code::InvalidExpression, span, message, fix);
    }

    /// Text that is used as it stands, so that `${{` in it can only be a mistake.
    fn literal(&mut self, text: &At<String>, key: &str) -> String {
        if text.value.split(ESCAPED_OPENING).any(|part| part.contains("${{")) {
            let fix = match key {
                "run" => {
                    "pass the value under `with`, and read it as \"$INPUT_NAME\", so that the shell never takes it for code"
                }
                _ => "write the value itself",
            };
            let (span, message) = (
                self.files.narrow(text.span, "${{"),
                format!("nothing is interpolated into `{key}`"),
            );
            self.problems.add(Code::Interpolation, span, message, fix);
        }
        text.value.replace(ESCAPED_OPENING, "${{")
    }

    fn literals(&mut self, list: &Field<List<String>>, key: &str) -> Vec<String> {
        list.items().map(|item| self.literal(item, key)).collect()
    }

    /// A literal that is not blank.
    fn word(&mut self, field: &Field<String>, key: &str) -> Option<String> {
        let text = field.at()?;
        self.require_text(text.span, &text.value, key);
        Some(self.literal(text, key))
    }

    fn label(&mut self, text: &At<String>) -> Option<String> {
        let label = crate::label(&self.literal(text, "runs_on"));
        let message = || format!("`{}` cannot be a label", text.value);
        label.map_err(|fix| self.problems.add(Code::InvalidValue, text.span, message(), fix)).ok()
    }

    fn require_text(&mut self, span: Span, text: &str, key: &str) {
        if text.trim().is_empty() {
            self.problems.add(
                Code::InvalidValue,
                span,
                format!("`{key}` is empty"),
                "give it a value",
            );
        }
    }

    fn command(&mut self, field: &Field<List<String>>, key: &str) -> Option<Command> {
        let (At { span, value: list }, mut words) = (field.at()?, self.literals(field, key));
        if !field.has_broken() {
            self.require_text(*span, words.first().map_or("", String::as_str), key);
        }
        Some(if list.is_single { Command::Shell(words.pop()?) } else { Command::Argv(words) })
    }

    fn positive<N: Copy + PartialEq + From<u8>>(
        &mut self,
        field: &Field<N>,
        key: &str,
    ) -> Option<N> {
        let At { span, value } = *field.at()?;
        if value == N::from(0) {
            self.problems.add(Code::InvalidValue, span, format!("`{key}` is 0"), "write 1 or more");
        }
        Some(value)
    }

    fn link(&mut self, name: &str, span: Span, by: LinkKind) -> Option<JobIndex> {
        let job = self.job_names.get_index_of(name);
        match job {
            Some(job) => self.links.push(Link { job, by, span }),
            None if name.contains(',') => {
                let message = format!("there is no job `{name}`");
                self.problems.add(
                    Code::UnknownJob,
                    span,
                    message,
                    format!("write a list: `[{name}]`"),
                );
            }
            None => {
                let (message, known) =
                    (format!("there is no job `{name}`"), self.job_names.iter().copied());
                self.problems.unknown(
                    Code::UnknownJob,
                    span,
                    message,
                    name,
                    known,
                    "add it under `jobs`",
                );
            }
        }
        job
    }

    /// A name must be safe as one part of a path, and as an argument of a command.
    fn check_name(&mut self, name: &At<String>, of: &str) {
        let text = &name.value;
        let is_allowed = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
        let fix = match () {
            () if text.is_empty() || !text.chars().all(is_allowed) => {
                "use only letters, digits, `_` and `-`"
            }
            () if text.starts_with('-') => "start it with a letter, a digit or `_`",
            () if text.len() > MAX_NAME_BYTES => "shorten it to 128 bytes",
            () => return,
        };
        self.problems.add(Code::InvalidName, name.span, format!("`{text}` cannot name {of}"), fix);
    }
}
