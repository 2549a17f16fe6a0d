//! The workflows that are simulated. No command runs: `world` makes up each reply.

pub(crate) const ALL: [&str; 4] = [NESTED_LOOPS, TWO_REVIEWERS, PAYMENTS, SUB_WORKFLOWS];

const NESTED_LOOPS: &str = r#"
name: nested
jobs:
  gather: { run: x, each: "[1, 2, 3, 4]", parallel: 2, min_success: 3, retries: 2 }
  draft: { run: x, with: { all: jobs.gather.results }, retries: 1 }
  review:
    run: x
    with: { draft: jobs.draft.result }
    result: { fields: { ok: boolean, by: integer } }
    send_back: { to: draft, if: "!result.ok", max: 3 }
  speak: { run: x, with: { draft: jobs.draft.result }, lock: gpu }
  approve:
    ask: Publish?
    needs: [review, speak]
    with: { draft: jobs.draft.result }
    send_back: { to: draft, max: 2 }
  outside: { run: x, with: { draft: jobs.draft.result } }
  publish: { run: x, needs: [approve], with: { draft: jobs.draft.result }, irreversible: true }
"#;

const TWO_REVIEWERS: &str = r#"
name: reviewers
jobs:
  draft: { run: x }
  facts: &reviewer
    run: x
    with: { draft: jobs.draft.result }
    result: { fields: { ok: boolean, by: integer } }
    send_back: { to: draft, if: "!result.ok", max: 3 }
  style: *reviewer
  outside: { run: x, each: "['a', 'b']", with: { draft: jobs.draft.result }, on_refusal: escalate }
  publish: { run: x, with: { draft: jobs.draft.result }, irreversible: true }
"#;

const PAYMENTS: &str = r#"
name: payments
state: { paid: { default: 0 } }
jobs:
  read: { run: x, each: "['a', 'b', 'a']", on_refusal: { fallback: reread } }
  reread: { run: x }
  extra: { run: x, on_refusal: continue }
  approve: { ask: Pay?, each: jobs.read.results }
  pay:
    run: x
    each: "['a', 'b', 'a']"
    needs: [approve]
    once: item
    irreversible: true
    remember: { paid: state.paid + 1 }
"#;

const SUB_WORKFLOWS: &str = r#"
name: nesting
jobs:
  lead: { run: x, delegates: { helper: { max_calls: 3, parallel: 1 } }, retries: 1 }
  helper: { run: x, on_demand: true, retries: 1 }
  invoice: { workflow: inner.yaml, needs: [lead], each: "['a', 'b']", parallel: 1, with: { name: item } }
  total: { run: x, with: { all: jobs.invoice.results } }
"#;

pub(crate) const INNER: &str = r#"
inputs: { name: string }
jobs:
  read: { run: x, retries: 1 }
  note: { run: x }
  approve: { ask: Pay?, with: { read: jobs.read.result }, send_back: { to: read } }
  settle: { run: x, needs: [approve], each: "[inputs.name]", irreversible: true }
outputs: { read: jobs.read.result }
"#;
