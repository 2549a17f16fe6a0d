//! Holds a reply against its contract.

use std::{collections::BTreeSet, io::Read, path::Path};

use sekisho_contract::parse_reply;
use sekisho_engine::{Outcome, WorkspaceSource};
use sekisho_protocol::{
    Event, FileRef, Json, Origin, Refusal, Value, Verification, Violation,
    code::{self, Code},
};
use sekisho_sandbox::Folder;
use sekisho_workflow::{FilePattern, Kind};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use super::{
    Attempt, Stop, blocking_if,
    collect::{CHANGED_CONTENTS, REFUSAL, REPORT, RESULT, Staging},
    evidence::Witness,
    output::MAX_RESULT_BYTES,
    usage,
};
use crate::{Error, error::Context, files::store_files};

/// For `refusal.json` and `report.json`.
const MAX_NOTE_BYTES: usize = 1 << 20;

pub(super) enum Verdict {
    Accepted(Outcome),
    /// `repairable` is what to tell an agent, unless one of the flaws is not to be repaired.
    Rejected {
        refusal: Refusal,
        repairable: Option<Vec<String>>,
    },
}

/// One way in which a reply breaks its contract.
pub(super) struct Flaw {
    code: Code,
    path: String,
    message: String,
    may_be_repaired: bool,
}

impl Flaw {
    pub(super) fn new(code: Code, path: &str, message: impl Into<String>) -> Self {
        Self { code, path: path.to_owned(), message: message.into(), may_be_repaired: true }
    }

    /// Asking again would invite the agent to bend the truth, or could not help.
    pub(super) fn beyond_repair(self) -> Self {
        Self { may_be_repaired: false, ..self }
    }
}

#[derive(Deserialize)]
struct OwnRefusal {
    code: String,
    reason: String,
    context: Option<Json>,
    escalate: Option<bool>,
}

impl Attempt<'_> {
    pub(super) fn verify(
        &self,
        garbled_refusal: Option<Flaw>,
        witness: Option<&Witness>,
        repairs: u32,
    ) -> Result<Verdict, Stop> {
        let mut verification = Verification {
            schema: self.launch.schema.clone(),
            model: self.launch.task.model.clone(),
            repairs,
            violations: Vec::new(),
            undeclared_fields: Vec::new(),
            report: None,
            evidence: Vec::new(),
        };
        let mut flaws = Vec::new();
        let (mut result, mut names) = (Value::Null, BTreeSet::new());
        if let Some(flaw) = garbled_refusal {
            // It meant to refuse, so what else it left is beside the point.
            flaws.push(flaw);
        } else {
            result = self.check_result(&mut verification, &mut flaws);
            names = self.check_files(&mut flaws)?;
            self.check_report(witness, &mut verification, &mut flaws)?;
            let is_mute = result == "".into() && names.is_empty() && verification.report.is_none();
            if is_mute && flaws.is_empty() && matches!(self.job.kind, Kind::Agent(_)) {
                flaws.push(Flaw::new(
                    code::NO_ANSWER,
                    RESULT,
                    "the agent gave no final message, result, file or usage report",
                ));
            }
        }

        let violation = |flaw: &Flaw| Violation {
            code: flaw.code.name.to_owned(),
            path: self.masked(&flaw.path),
            message: self.masked(&flaw.message),
        };
        verification.violations = flaws.iter().map(violation).collect();
        let verdict = match flaws.iter().position(|flaw| !flaw.may_be_repaired) {
            _ if flaws.is_empty() => {
                Verdict::Accepted(Outcome::Delivered { result, files: self.store(names)? })
            }
            beyond_repair => {
                let (first, all) = (beyond_repair.unwrap_or(0), &verification.violations);
                let more = if all.len() > 1 {
                    format!(" (and {} more)", all.len() - 1)
                } else {
                    String::new()
                };
                let refusal = flaws[first].code.because(format!("{}{more}", all[first].message));
                Verdict::Rejected {
                    refusal: refusal.with_context(json!({ "violations": all, "repairs": repairs })),
                    repairable: beyond_repair
                        .is_none()
                        .then(|| all.iter().map(|it| it.message.clone()).collect()),
                }
            }
        };
        // A script that owes no report and passed leaves nothing to remark on.
        if self.job.reply.owes_report
            || !flaws.is_empty()
            || !verification.undeclared_fields.is_empty()
        {
            self.note(Event::Verified(Box::new(verification)));
        }
        Ok(verdict)
    }

    fn staging(&self) -> Staging {
        Staging(self.cell.folder(Folder::Staging).outside)
    }

    pub(super) fn read_refusal(&self) -> Result<Option<Refusal>, Flaw> {
        let shape = r#"{"code": "…", "reason": "…"}"#;
        let own = self.read_note::<OwnRefusal>(REFUSAL, code::REFUSAL_MALFORMED, shape)?;
        Ok(own.map(|own| Refusal {
            escalate: own.escalate.unwrap_or(false),
            ..Refusal::new(Origin::Agent, &own.code, own.reason)
                .with_context(own.context.unwrap_or(json!({})))
        }))
    }

    /// Secrets in it are masked: it is an account of the work, and no part of it.
    fn read_note<T: DeserializeOwned>(
        &self,
        name: &str,
        code: Code,
        shape: &str,
    ) -> Result<Option<T>, Flaw> {
        let Some(bytes) = self.staging().read(name, MAX_NOTE_BYTES)? else { return Ok(None) };
        let malformed =
            |why: String| Flaw::new(code, name, format!("`{name}` must be {shape}, but {why}"));
        if bytes.len() > MAX_NOTE_BYTES {
            return Err(malformed("it is larger than 1 MiB".to_owned()));
        }
        let json =
            parse_reply(&bytes).map_err(|error| malformed(format!("it is not JSON: {error}")))?;
        serde_json::from_str(&self.masked(&json.to_string()))
            .map(Some)
            .map_err(|error| malformed(error.to_string()))
    }

    fn check_result(&self, verification: &mut Verification, flaws: &mut Vec<Flaw>) -> Value {
        let json = match self.read_result() {
            Ok(json) => json,
            Err(flaw) => {
                flaws.push(flaw);
                return Value::Null;
            }
        };
        if let Some(schema) = &self.job.reply.schema {
            let broken = |it: sekisho_contract::Violation| {
                Flaw::new(
                    code::SCHEMA_VIOLATION,
                    &it.path,
                    format!("the result breaks its schema: {it}"),
                )
            };
            flaws.extend(schema.validate(&json).into_iter().map(broken));
            verification.undeclared_fields = schema.undeclared_fields(&json);
        }
        let result = Value::from(json);
        if flaws.is_empty() && !self.job.reply.checks.is_empty() {
            let scope = [&self.launch.scope[..], &[("result", result.clone())]].concat();
            for check in &self.job.reply.checks {
                let source = check.that.source();
                let Some(message) = check.failure(&scope) else { continue };
                flaws.push(Flaw {
                    may_be_repaired: check.repair,
                    ..Flaw::new(code::CHECK_FAILED, source, message)
                });
            }
        }
        result
    }

    fn read_result(&self) -> Result<Json, Flaw> {
        let file = self.staging().read(RESULT, MAX_RESULT_BYTES)?;
        let (bytes, source) = match (&file, &self.output.transcript) {
            (Some(bytes), _) => (&bytes[..], "`result.json`"),
            (None, Some(_)) => (self.output.final_words(), "the final message"),
            (None, None) => (self.output.final_words(), "the standard output"),
        };
        let flaw = |code, what: String| Flaw::new(code, RESULT, format!("{source} {what}"));
        if bytes.len() > MAX_RESULT_BYTES {
            let what =
                "is the result, and is larger than 64 MiB: leave large data in a declared file";
            return Err(flaw(code::RESULT_TOO_LARGE, what.to_owned()).beyond_repair());
        }
        let json = if file.is_some() || self.job.reply.schema.is_some() {
            parse_reply(bytes).map_err(|error| match bytes.trim_ascii() {
                [] => {
                    flaw(code::RESULT_NOT_JSON, "is empty, but the result must be JSON".to_owned())
                }
                _ => flaw(code::RESULT_NOT_JSON, format!("is not JSON: {error}")),
            })?
        } else {
            let not_text =
                "is the result, but is not UTF-8 text: leave such data in a declared file";
            let text = str::from_utf8(bytes)
                .map_err(|_| flaw(code::RESULT_NOT_TEXT, not_text.to_owned()))?;
            // The line end that closes the output is no part of it, so that `echo yes` gives "yes".
            let text = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text);
            text.trim_start_matches('\u{feff}').into()
        };
        if !self.job.process.secrets.is_empty() {
            // In this form, each secret is escaped in the one way that is looked for.
            if let Ok(Some(flaw)) = self.leak("the result", json.to_string().as_bytes()) {
                return Err(flaw);
            }
        }
        Ok(json)
    }

    fn check_files(&self, flaws: &mut Vec<Flaw>) -> Result<BTreeSet<String>, Error> {
        let (staging, mut names) = (self.staging(), BTreeSet::new());
        let patch = self.base_commit.as_ref().map(|_| FilePattern::new(WorkspaceSource::PATCH));
        let declared = self.job.reply.files.iter().chain(&patch).map(|pattern| (pattern, true));
        let everything = self.services.exec.then(|| FilePattern::new("**"));
        for (pattern, is_required) in declared.chain(everything.iter().map(|all| (all, false))) {
            match staging.matching(pattern) {
                Ok(found) if found.is_empty() && is_required => {
                    flaws.push(Flaw::new(
                        code::FILE_MISSING,
                        pattern.as_str(),
                        format!("`{pattern}` was not left in $SEKISHO_STAGING"),
                    ));
                }
                Ok(found) => names.extend(found),
                Err(flaw) => flaws.push(flaw),
            }
        }
        blocking_if(!self.job.process.secrets.is_empty(), || {
            for name in &names {
                if let Ok(Some(file)) = staging.open(name) {
                    flaws.extend(
                        self.leak(&format!("`{name}`"), name.as_bytes().chain(file))
                            .on("read", Path::new(name))?,
                    );
                }
            }
            let scratch = patch.map(|_| Staging(self.cell.folder(Folder::Tmp).outside));
            if let Some(Ok(Some(changed))) = scratch.map(|folder| folder.open(CHANGED_CONTENTS)) {
                flaws.extend(
                    self.leak("a changed file of the clone", changed)
                        .to("read the clone's change")?,
                );
            }
            Ok(names)
        })
    }

    fn check_report(
        &self,
        witness: Option<&Witness>,
        verification: &mut Verification,
        flaws: &mut Vec<Flaw>,
    ) -> Result<(), Error> {
        if !self.job.reply.owes_report {
            return Ok(());
        }
        let testimony = witness.map(Witness::testify).transpose()?.unwrap_or_default();
        match self.read_note(REPORT, code::REPORT_INCOMPLETE, usage::SHAPE) {
            Ok(report) => {
                flaws.extend(usage::flaws(self.job, report.as_ref(), &testimony));
                verification.report = report;
            }
            Err(flaw) => flaws.push(flaw),
        }
        verification.evidence = testimony.into_iter().map(|(evidence, _)| evidence).collect();
        Ok(())
    }

    fn leak(&self, what: &str, content: impl Read) -> std::io::Result<Option<Flaw>> {
        let flaw = |name| {
            Flaw::new(code::SECRET_LEAKED, name, format!("{what} holds the secret {name}"))
                .beyond_repair()
        };
        Ok(self.secrets.find(content)?.map(flaw))
    }

    pub(super) fn masked(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.secrets.mask(text.as_bytes())).into_owned()
    }

    fn store(&self, names: BTreeSet<String>) -> Result<Vec<FileRef>, Error> {
        let folder = self.staging().0;
        let files = Vec::from_iter(names.into_iter().map(|name| (folder.join(&name), name)));
        blocking_if(!files.is_empty(), || store_files(files, &*self.services.blobs))
    }
}
