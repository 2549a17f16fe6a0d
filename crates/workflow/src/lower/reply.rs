//! What a job must answer with.

use sekisho_contract::{Check, Schema};

use super::Lowering;
use crate::{
    FilePattern, Kind, Reply,
    diagnostic::Code,
    draft::Role,
    syntax,
    yaml::{At, Either, Field},
};

const MAX_PATH_BYTES: usize = 1024;
const MESSAGE_FILES: [&str; 3] = ["result.json", "refusal.json", "report.json"];

impl<'a> Lowering<'a, '_, '_> {
    /// Also says whether the schema, the checks and the files are all as the user meant them.
    pub(super) fn reply(&mut self, written: &'a syntax::Job, kind: &Kind) -> (Reply, bool) {
        let schema = self.written_schema(&written.result, "result");
        let own: Vec<_> =
            written.checks.items().map(|check| self.property_check(check, kind)).collect();
        let files: Vec<_> = written.files.items().map(|file| self.declared_file(file)).collect();
        let is_known = (schema.is_some() || written.result.is_absent())
            && !(written.checks.has_broken()
                || written.files.has_broken()
                || written.workspace.is_broken())
            && own.iter().all(Option::is_some)
            && files.iter().all(Option::is_some);

        let inherited = schema.iter().flat_map(Schema::checks).cloned();
        let reply = Reply {
            checks: inherited.chain(own.into_iter().flatten()).collect(),
            files: files.into_iter().flatten().collect(),
            owes_report: matches!(kind, Kind::Agent(_)) || written.report.cloned().unwrap_or(false),
            schema,
        };
        (reply, is_known)
    }

    pub(super) fn written_schema(
        &mut self,
        field: &Field<Either<String, syntax::InlineSchema>>,
        key: &str,
    ) -> Option<Schema> {
        let At { span, value } = field.at()?;
        let (files, problems) = (&*self.files, &mut *self.problems);
        match value {
            Either::Short(name) => self.schemas.named(name, *span, problems),
            Either::Long(inline) if inline.fields.is_absent() == inline.schema.is_absent() => {
                let fix =
                    "write `{ fields: { title: string } }`, `{ schema: … }` or `name@version`";
                problems.add(
                    Code::InvalidValue,
                    *span,
                    format!("`{key}` needs one of `fields` and `schema`"),
                    fix,
                );
                None
            }
            Either::Long(inline) => match inline.fields.at() {
                Some(fields) => self.schemas.of_fields(&fields.value, fields.span, files, problems),
                None => inline
                    .schema
                    .at()
                    .and_then(|json| self.schemas.inline(&json.value, json.span, files, problems)),
            },
        }
    }

    fn property_check(
        &mut self,
        check: &'a At<Either<String, syntax::Check>>,
        kind: &Kind,
    ) -> Option<Check> {
        let long = match &check.value {
            Either::Long(long) => long,
            Either::Short(that) => {
                let that = self.expression_at(check.span, that, Role::Check)?;
                return Some(Check { that, message: None, repair: false });
            }
        };
        let repair = long.repair.at().filter(|repair| repair.value);
        if let Some(repair) = repair.filter(|_| !matches!(kind, Kind::Agent(_))) {
            self.problems.add(
                Code::MisplacedKey,
                repair.span,
                "only an agent can `repair` its reply",
                "remove it",
            );
        }
        Some(Check {
            that: self.expression(&long.that, Role::Check)?,
            message: long.message.cloned(),
            repair: repair.is_some(),
        })
    }

    fn declared_file(&mut self, file: &At<String>) -> Option<FilePattern> {
        let written = self.literal(file, "files");
        if written.contains("${{") {
            return None;
        }
        let mut parts: Vec<_> =
            written.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let is_inside =
            !parts.is_empty() && !written.starts_with(['/', '~']) && !parts.contains(&"..");
        parts.extend(written.ends_with('/').then_some("**"));
        let pattern = FilePattern::new(parts.join("/"));
        let path = pattern.as_str();
        let (message, fix) = if !is_inside {
            (
                format!("`{written}` is not inside the job's staging"),
                "write a relative path without `..`".to_owned(),
            )
        } else if path.len() > MAX_PATH_BYTES {
            (format!("a path may have at most {MAX_PATH_BYTES} bytes"), "shorten it".to_owned())
        } else if MESSAGE_FILES.contains(&path) {
            (
                format!("`{path}` is how a job answers, so it is not one of its files"),
                "remove it, or give the file another name".to_owned(),
            )
        } else if let Some(flaw) = pattern.flaw() {
            (
                format!("`{written}` is not a glob: {flaw}"),
                "put `\\` before a character that is meant as itself".to_owned(),
            )
        } else {
            return Some(pattern);
        };
        self.problems.add(Code::InvalidValue, file.span, message, fix);
        None
    }
}
