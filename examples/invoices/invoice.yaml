name: invoice
description: Reads, checks and pays one invoice.

inputs:
  document: file
  ask_above_cents: integer
  accounts: json

jobs:
  extract:
    model: openai/gpt-5-mini
    prompt: |
      Extract the invoice. Copy its figures as they are printed, even if they do not add up.
      If the supplier is one of these, spell it so: ${{ inputs.accounts.map(name, name) }}.
      Refuse with the code `not_an_invoice` if it is anything else, such as a quote or a reminder.
    with: { document: inputs.document }
    result: invoice@1
    checks:
      - { that: result.supplier in inputs.accounts, message: the supplier has no account on file }

  approve:
    if: jobs.extract.result.total_cents > inputs.ask_above_cents
    ask: Pay EUR ${{ '%.2f'.format([jobs.extract.result.total_cents / 100.0]) }} to ${{ jobs.extract.result.supplier }}?
    with: { document: inputs.document, extracted: jobs.extract.result }

  pay:
    run: python3 pay.py
    after: [approve]
    with:
      account: inputs.accounts[jobs.extract.result.supplier]
      cents: jobs.extract.result.total_cents
      reference: jobs.extract.result.number
    irreversible: true
    once: "[with.account, with.reference]"
    env: { BANK_URL: "http://localhost:8001" }
    network: ["localhost:8001"]
    secrets: [BANK_TOKEN]
    timeout: 1m
    result: { fields: { id: string } }

outputs:
  supplier: jobs.extract.result.supplier
  cents: jobs.extract.result.total_cents
  payment: jobs.pay.result
