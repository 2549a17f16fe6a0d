//! Every name in an expression must exist, and every value be of a kind that its place can use.

use indexmap::IndexMap;
use sekisho_contract::{Path, ProblemKind, Schema, Shape, TypeProblem};

use super::{Written, files::may_give, interface::check_bindings, loops::LOOP_INPUTS, shapes};
use crate::{
    FilePattern, JobIndex, Plan,
    diagnostic::{Code, Problems},
    draft::{Role, Site},
    syntax,
};

/// Every variable that any of a job's expressions sees.
pub(super) type Scope = Vec<(&'static str, Shape)>;

/// Also gives the shape of the workflow's outputs.
pub(super) fn check(
    workflow: &syntax::Workflow,
    plan: &Plan,
    written: &Written,
    problems: &mut Problems,
) -> (Vec<Scope>, Shape) {
    let mut typing =
        Typing { plan, written, globals: shapes::globals(workflow, plan, written), problems };
    let items: Vec<_> = (0..plan.jobs.len()).map(|job| typing.item(job)).collect();
    let scopes = (0..plan.jobs.len()).map(|job| {
        let items: Option<Vec<_>> = written.performs(job).map(|job| items[job].clone()).collect();
        typing.job(job, items.and_then(|items| items.into_iter().reduce(|a, b| a.or(&b))))
    });
    (scopes.collect(), typing.outputs(workflow))
}

/// `each` takes a map of files as the list of them. None unless the shape can be such a map.
fn folder_item(shape: &Shape) -> Option<Shape> {
    let Shape::Object(object) = shape else { return None };
    let mut values =
        object.fields.values().map(|field| &field.shape).chain(&object.rest).peekable();
    let has_values = values.peek().is_some();
    (has_values && values.all(|value| *value == Shape::File)).then_some(Shape::File)
}

struct Typing<'a> {
    plan: &'a Plan,
    written: &'a Written<'a>,
    globals: [(&'static str, Shape); 4],
    problems: &'a mut Problems,
}

impl Typing<'_> {
    fn outputs(&mut self, workflow: &syntax::Workflow) -> Shape {
        let names = workflow.outputs.entries().map(|(name, _)| name.value.as_str());
        let mut outputs: IndexMap<_, _> = names.map(|name| (name, Shape::Any)).collect();
        for site in &self.written.drafts[self.written.outputs()].sites {
            if let Role::Output(name) = site.role {
                outputs.insert(name, self.site(site, &self.globals.clone()));
            }
        }
        if workflow.outputs.is_broken() { Shape::Any } else { Shape::closed(outputs) }
    }

    fn item(&mut self, job: JobIndex) -> Option<Shape> {
        if let Some(on_demand) = &self.plan.jobs[job].on_demand {
            return Some(on_demand.request.as_ref().map(Schema::shape).unwrap_or_default());
        }
        let each = self.written.drafts[job].each();
        let item = each.and_then(|site| self.site(site, &self.globals.clone()).item());
        self.written.has_each(job).then(|| item.unwrap_or_default())
    }

    fn job(&mut self, job: JobIndex, item: Option<Shape>) -> Scope {
        let draft = &self.written.drafts[job];
        let mut roots = Vec::with_capacity(self.globals.len() + ["item", "with", "result"].len());
        roots.extend_from_slice(&self.globals);
        self.sites(job, &roots, |role| matches!(role, Role::Condition));

        roots.extend(item.map(|item| ("item", item)));
        self.sites(job, &roots, |role| matches!(role, Role::ItemKey));
        let names = draft.written.with.entries().map(|(name, _)| name.value.as_str());
        let is_target = self.written.performs(job).all(|job| self.written.is_loop_target[job]);
        let names = names.chain(LOOP_INPUTS.into_iter().filter(|_| is_target));
        let mut with: IndexMap<_, _> = names.map(|name| (name, Shape::Any)).collect();
        for (site, entry) in draft.sites.iter().filter_map(|site| Some((site, site.entry()?))) {
            with.insert(entry.name, self.site(site, &roots));
        }
        let with = if draft.written.with.is_broken() { Shape::Any } else { Shape::closed(with) };

        check_bindings(job, &with, self.written, self.problems);
        roots.push(("with", with));
        self.sites(job, &roots, |role| matches!(role, Role::Text | Role::Once));
        roots.push(("result", shapes::result(&self.plan.jobs[job], job, self.written)));
        self.sites(job, &roots, |role| role.sees_result());

        for (key, _) in draft.written.remember.entries() {
            if self.state(&key.value).is_some() {
                continue;
            }
            let (message, known) = (
                format!("`state` has no key `{}`", key.value),
                self.plan.state.keys().map(String::as_str),
            );
            self.problems.unknown(
                Code::UnknownState,
                key.span,
                message,
                &key.value,
                known,
                "declare it under `state`",
            );
        }
        roots
    }

    fn state(&self, key: &str) -> Option<Shape> {
        self.globals.iter().find(|(root, _)| *root == "state")?.1.field(key)
    }

    fn sites(&mut self, job: JobIndex, roots: &[(&str, Shape)], is_chosen: fn(&Role) -> bool) {
        for site in self.written.drafts[job].sites.iter().filter(|site| is_chosen(&site.role)) {
            self.site(site, roots);
        }
    }

    fn site(&mut self, site: &Site, roots: &[(&str, Shape)]) -> Shape {
        let paths = site.expr.paths();
        if paths.iter().filter(|path| self.has_bare_hyphen(site, path, roots)).count() > 0 {
            return Shape::Any;
        }
        paths.iter().for_each(|path| self.check_path(site, path));
        let (mut shape, found) = site.expr.infer(roots);
        if matches!(site.role, Role::Each)
            && let Some(item) = folder_item(&shape)
        {
            shape = Shape::list(item);
        }
        found.iter().for_each(|problem| self.report(site, problem));

        let (wanted, fix) = match &site.role {
            Role::Condition | Role::Check | Role::Verdict => {
                (Shape::Bool, "compare it with something, as in `x != ''` or `size(x) > 0`")
            }
            Role::Each => (
                Shape::list(Shape::Any),
                "name a list, such as a `files` or `dir` input, a job's `results` or a field of a result",
            ),
            Role::ItemKey if !shape.may_be(&Shape::Number) => {
                (Shape::String, "pick a field that tells the items apart, such as `item.name`")
            }
            Role::Remember(key) if shape != Shape::Null => (
                self.state(key).unwrap_or_default(),
                "remember a value of the same kind as the key's `default`",
            ),
            _ => return shape,
        };
        if !shape.may_be(&wanted) {
            let message = format!("this is {}, where {} is needed", shape.kind(), wanted.kind());
            self.problems.add(Code::TypeMismatch, site.span(self.written.files), message, fix);
        }
        shape
    }

    /// CEL reads `jobs.a-b` as a subtraction.
    fn has_bare_hyphen(&mut self, site: &Site, path: &Path, roots: &[(&str, Shape)]) -> bool {
        let source = site.expr.source();
        let rest = source.get(path.range.end..).unwrap_or_default();
        let tail = rest
            .split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-')
            .next()
            .unwrap_or_default();
        let ([root, owners @ .., head], true) = (&path.segments[..], tail.starts_with('-')) else {
            return false;
        };
        let root = roots.iter().find(|(name, _)| name == root).map(|(_, shape)| shape.clone());
        let owner = owners.iter().fold(root, |shape, name| shape?.field(name));
        let name = format!("{head}{tail}");
        let exists =
            matches!(owner, Some(Shape::Object(object)) if object.fields.contains_key(&name));
        if exists {
            let span =
                site.span_of(&(path.range.start..path.range.end + tail.len()), self.written.files);
            let owner = path.segments[..path.segments.len() - 1].join(".");
            let message = format!("the `-` in `{name}` is read as a minus");
            self.problems.add(
                Code::InvalidExpression,
                span,
                message,
                format!("write `{owner}['{name}']`"),
            );
        }
        exists
    }

    /// What shapes cannot say: that `jobs` is read by name, and which names a glob allows.
    fn check_path(&mut self, site: &Site, path: &Path) {
        let span = || site.span_of(&path.range, self.written.files);
        if path.segments == ["jobs"] {
            let message =
                "`jobs` is read only by a fixed name, since the order of jobs follows from it";
            self.problems.add(Code::InvalidExpression, span(), message, "write `jobs.NAME`");
        }
        if let Some((index, [files, name, ..])) = self.written.job_in(&path.segments)
            && let job = &self.plan.jobs[index]
            && files == "files"
            && job.reply.files.iter().any(FilePattern::is_glob)
            && !(may_give(job, name)
                || self.written.has_each(index)
                || self.written.drafts[index].reply_is_unknown)
        {
            let message =
                format!("`{}` declares no file `{name}`, and no glob that matches it", job.name);
            self.problems.add(
                Code::UnknownFile,
                span(),
                message,
                format!("add it to the `files` of `{}`", job.name),
            );
        }
    }

    fn report(&mut self, site: &Site, problem: &TypeProblem) {
        let span = site.span_of(&problem.range, self.written.files);
        let name = problem.name.as_str();
        let owner: Vec<_> = problem.owner.iter().map(String::as_str).collect();
        let as_found =
            |code, otherwise: &str| (code, problem.message.clone(), otherwise.to_owned());
        let is_workflow = |job: &str| {
            self.written.index.get(job).is_some_and(|&job| self.written.interface(job).is_some())
        };
        let (code, message, otherwise) = match (problem.kind, &owner[..]) {
            (ProblemKind::Mismatch, _) => {
                let fix = match problem.message.ends_with("is a string, so it has no fields") {
                    true => "a result is text unless its job has a `result` schema: give it one",
                    false => {
                        "use values of the same kind; `string()`, `int()` and `double()` convert"
                    }
                };
                return self.problems.add_advised(Code::TypeMismatch, span, &problem.message, fix);
            }
            (ProblemKind::UnknownRoot, _) if let Some(fix) = self.root_advice(site, name) => {
                return self.problems.add(Code::UnknownName, span, problem.message.clone(), fix);
            }
            (ProblemKind::UnknownRoot, _) => {
                as_found(Code::UnknownName, &format!("write `'{name}'` if it is text"))
            }
            (ProblemKind::UnknownFunction, _) => {
                as_found(Code::UnknownName, "see the list in docs/expressions.md")
            }
            (ProblemKind::UnknownChoice, _) => {
                as_found(Code::TypeMismatch, "remove the comparison")
            }
            (_, ["jobs"]) => (
                Code::UnknownJob,
                format!("there is no job `{name}`"),
                "add it under `jobs`".to_owned(),
            ),
            (_, ["inputs"]) => (
                Code::UnknownInput,
                format!("there is no input `{name}`"),
                "declare it under `inputs`".to_owned(),
            ),
            (_, ["with"]) => (
                Code::UnknownInput,
                format!("this job has no input `{name}`"),
                "add it under `with`".to_owned(),
            ),
            (_, ["state"]) => (
                Code::UnknownState,
                format!("`state` has no key `{name}`"),
                "declare it under `state`".to_owned(),
            ),
            (_, ["jobs", job, "files" | "result"]) if is_workflow(job) => {
                let fix = format!(
                    "give it under the `outputs` of that workflow, and read `jobs.{job}.result.NAME`"
                );
                (Code::UnknownField, format!("`{job}` has no output `{name}`"), fix)
            }
            (_, ["jobs", job, "files"]) => (
                Code::UnknownFile,
                format!("`{job}` declares no file `{name}`"),
                format!("add it to the `files` of `{job}`"),
            ),
            (_, ["jobs", job]) if matches!(name, "result" | "files") => {
                let fix = "read `results`, or `items`, each of which has a `result` and `files`";
                return self.problems.add(
                    Code::UnknownField,
                    span,
                    format!("`{job}` has `each`, so it has no one `{name}`"),
                    fix,
                );
            }
            (_, ["jobs", _] | ["run"]) => as_found(Code::UnknownField, "remove it"),
            _ => as_found(Code::UnknownField, "declare it where the value is made"),
        };
        let fix = self.problems.speller.advice(name, problem.candidates(), &otherwise);
        self.problems.add(code, span, message, fix);
    }

    fn root_advice(&self, site: &Site, name: &str) -> Option<String> {
        Some(match (name, &site.role) {
            ("item" | "with" | "result", Role::Output(_)) => {
                "an output reads `inputs`, `run` and `jobs`".to_owned()
            }
            ("item", Role::Condition) => {
                "`if` decides for the whole job: filter the list in `each` instead".to_owned()
            }
            ("item", Role::Each) => "`each` makes the items, so it cannot read one".to_owned(),
            ("item", _) => "add `each` to the job".to_owned(),
            ("with", _) => {
                "`with` is not yet made at this point: repeat the entry's expression".to_owned()
            }
            ("result", _) => {
                "the job has not run at this point: another job's result is `jobs.NAME.result`"
                    .to_owned()
            }
            _ if self.written.index.contains_key(name) => {
                format!("did you mean `jobs.{name}.result`?")
            }
            _ if self.plan.inputs.contains_key(name) => format!("did you mean `inputs.{name}`?"),
            _ => return None,
        })
    }
}
