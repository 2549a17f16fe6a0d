description: Fixes one bug in a private clone.

inputs:
  report: file
  repo: string

jobs:
  fix:
    agent: claude
    model: anthropic/claude-sonnet-4-5
    workspace: { repo: "${{ inputs.repo }}" }
    prompt: |
      Fix the reported bug with the smallest change that will do, and add a test that fails without it.
      If you cannot reproduce it, refuse with the code `cannot_reproduce`.
    with: { report: inputs.report }
    result: { fields: { summary: string } }

  test:
    workspace: { from: fix }
    run: |
      if git diff --quiet HEAD; then echo "Nothing was changed."; exit 1; fi
      python3 -m unittest
    timeout: 10m
    send_back: { to: fix, max: 3 }

  review:
    model: openai/gpt-5-mini
    needs: [test]
    prompt: Approve the patch only if it fixes the reported bug, weakens no test and does nothing else.
    with: { report: inputs.report, patch: "jobs.fix.files['changes.patch']" }
    result: { fields: { approved: boolean, feedback: string } }
    send_back: { to: fix, if: "!result.approved", max: 3 }

  approve:
    ask: "Take this fix for ${{ inputs.report }}? ${{ jobs.fix.result.summary }}"
    needs: [review]
    with: { patch: "jobs.fix.files['changes.patch']" }

outputs:
  summary: jobs.fix.result.summary
  patch: jobs.fix.files['changes.patch']
