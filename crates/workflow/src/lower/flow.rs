//! Where the run goes when a job refuses, or is not satisfied.

use std::collections::BTreeMap;

use super::Lowering;
use crate::{
    Kind, OnRefusal, Route, SendBack,
    diagnostic::Code,
    draft::{LinkKind, Role},
    source::Span,
    syntax,
    yaml::{At, Either},
};

const ROUNDS: u32 = 3;
const ROUTES: [(&str, Route); 3] =
    [("fail", Route::Fail), ("continue", Route::Continue), ("escalate", Route::Escalate)];

impl<'a> Lowering<'a, '_, '_> {
    pub(super) fn on_refusal(&mut self, name: &str, written: &syntax::Job) -> OnRefusal {
        let mut routes = OnRefusal { by_code: BTreeMap::new(), otherwise: Route::Fail };
        let entries = match written.on_refusal.at() {
            None => return routes,
            Some(At { span, value: Either::Short(route) }) => {
                return OnRefusal { otherwise: self.named_route(route, *span), ..routes };
            }
            Some(At { value: Either::Long(entries), .. }) => entries,
        };
        let mut has_otherwise = false;
        for (code, At { span, value }) in
            entries.iter().filter_map(|(code, route)| Some((code, route.at()?)))
        {
            let route = match value {
                Either::Short(job) if code.value == "fallback" => {
                    self.fallback(name, written, job, *span)
                }
                Either::Short(route) => self.named_route(route, *span),
                Either::Long(long) => long
                    .fallback
                    .at()
                    .map_or(Route::Fail, |job| self.fallback(name, written, &job.value, job.span)),
            };
            if !matches!(&*code.value, "fallback" | "default") {
                routes.by_code.insert(code.value.clone(), route);
            } else if std::mem::replace(&mut has_otherwise, true) {
                let message =
                    "`default` and `fallback` both say what happens to every other refusal";
                self.problems.add(Code::MisplacedKey, code.span, message, "keep one");
            } else {
                routes.otherwise = route;
            }
        }
        routes
    }

    fn fallback(&mut self, name: &str, written: &syntax::Job, fallback: &str, span: Span) -> Route {
        // One under `defaults` does not apply to a question, or to itself.
        let is_default = written.on_refusal.span() == self.defaults.on_refusal.span();
        let holds_ask = self.inner(name, written).is_some_and(|inner| inner.ask.is_some());
        if is_default && (!written.ask.is_absent() || holds_ask || name == fallback) {
            return Route::Fail;
        }
        self.link(fallback, span, LinkKind::Fallback).map_or(Route::Fail, Route::Fallback)
    }

    fn named_route(&mut self, name: &str, span: Span) -> Route {
        ROUTES.iter().find(|(known, _)| *known == name).map(|(_, route)| *route).unwrap_or_else(
            || {
                let (message, known) = (
                    format!("`{name}` is not a way to handle a refusal"),
                    ROUTES.map(|(name, _)| name),
                );
                self.problems.unknown(
                    Code::InvalidValue,
                    span,
                    message,
                    name,
                    known,
                    "`{ fallback: JOB }`",
                );
                Route::Fail
            },
        )
    }

    pub(super) fn send_back(&mut self, written: &'a syntax::Job, kind: &Kind) -> Option<SendBack> {
        let At { span, value: back } = written.send_back.at()?;
        if back.condition.is_absent() && matches!(kind, Kind::Agent(_) | Kind::Workflow(_)) {
            let sender =
                if matches!(kind, Kind::Agent(_)) { "an agent" } else { "a `workflow` job" };
            let message = format!("{sender} sends back only when `if` says so, and there is none");
            self.problems.add(
                Code::InvalidLoop,
                *span,
                message,
                "add one, such as `if: \"!result.approved\"`",
            );
        }
        if !written.each.is_absent() {
            let fix = "let one job after it look at all the results, and send back from there";
            self.problems.add(Code::InvalidLoop, *span, "a job with `each` cannot send back", fix);
        }
        let condition = self.expression(&back.condition, Role::Verdict);
        let max = self.positive(&back.max, "max").unwrap_or(ROUNDS);
        let to = back.to.at().and_then(|to| self.link(&to.value, to.span, LinkKind::SendBack))?;
        Some(SendBack { to, condition, max, body: Vec::new() })
    }
}
