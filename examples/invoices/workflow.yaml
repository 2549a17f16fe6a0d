name: invoices
description: Pays each invoice in the inbox once, and asks first about the large ones.

inputs:
  invoices: { type: files, default: inbox }
  ask_above_cents: { default: 50000 }
  # Money goes only to these accounts, never to one that an invoice names.
  accounts:
    type: json
    default:
      Brackenford Paper Mill: "4401-2207"
      Thornwick Refractories: "7310-0952"

budget: { max_input_tokens: 30000, max_cost: 1.00 }

jobs:
  invoice:
    each: inputs.invoices
    item_key: item.name
    workflow: invoice.yaml
    with: { document: item, ask_above_cents: inputs.ask_above_cents, accounts: inputs.accounts }
