//! The codes of the Runner's own refusals. Users route on them, so they never change.
//! Those of origin `budget` and `provider` come from the gate.

use crate::{Origin, Refusal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code {
    pub name: &'static str,
    pub origin: Origin,
}

impl Code {
    pub fn because(self, reason: impl Into<String>) -> Refusal {
        Refusal::new(self.origin, self.name, reason)
    }

    /// A job may use one of our names for a refusal of its own, so the origin counts too.
    pub fn is(self, refusal: &Refusal) -> bool {
        refusal.origin == self.origin && refusal.code == self.name
    }
}

macro_rules! codes {
    ($($origin:ident { $($constant:ident = $name:literal,)* })*) => {
        $($(pub const $constant: Code = Code { name: $name, origin: Origin::$origin };)*)*
        pub const ALL: &[Code] = &[$($($constant,)*)*];
    };
}

codes! {
    Command {
        COMMAND_FAILED = "command_failed",
        COMMAND_NOT_FOUND = "command_not_found",
    }
    Contract {
        NO_ANSWER = "no_answer",
        RESULT_NOT_JSON = "result_not_json",
        RESULT_NOT_TEXT = "result_not_text",
        RESULT_TOO_LARGE = "result_too_large",
        SCHEMA_VIOLATION = "schema_violation",
        CHECK_FAILED = "check_failed",
        FILE_MISSING = "file_missing",
        FILE_NOT_REGULAR = "file_not_regular",
        REFUSAL_MALFORMED = "refusal_malformed",
        REPORT_MISSING = "report_missing",
        REPORT_INCOMPLETE = "report_incomplete",
        REPORT_UNTRUE = "report_untrue",
        INPUT_UNUSED = "input_unused",
        INPUT_INVALID = "input_invalid",
        BAD_REQUEST = "bad_request",
        SECRET_LEAKED = "secret_leaked",
    }
    Sandbox {
        SANDBOX_UNAVAILABLE = "sandbox_unavailable",
        LIMIT_EXCEEDED = "limit_exceeded",
        NETWORK_DENIED = "network_denied",
    }
    Deadline {
        TIMEOUT = "timeout",
        IDLE_TIMEOUT = "idle_timeout",
        EXPIRED = "expired",
    }
    Person {
        REJECTED = "rejected",
    }
    Runner {
        EXPRESSION_FAILED = "expression_failed",
        TOO_MANY_ITEMS = "too_many_items",
        BAD_ITEM_KEY = "bad_item_key",
        TOO_FEW_SUCCEEDED = "too_few_succeeded",
        ROUNDS_EXHAUSTED = "rounds_exhausted",
        NOT_DELEGATED = "not_delegated",
        TOO_MANY_CALLS = "too_many_calls",
        CALLS_TOO_DEEP = "calls_too_deep",
        WORKSPACE_FAILED = "workspace_failed",
        INTERRUPTED = "interrupted",
        NOT_DONE = "not_done",
        DONE_DIFFERENTLY = "done_differently",
        NOT_REPEATED = "not_repeated",
        UNRESOLVED_ELSEWHERE = "unresolved_elsewhere",
    }
}
