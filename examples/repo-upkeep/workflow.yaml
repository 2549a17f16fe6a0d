name: repo-upkeep
description: Turns each bug report into a patch that was tested, reviewed and approved.

inputs:
  reports: { type: files, default: "reports/*.md" }
  repo: { type: string, description: "A git repository: absolute, or relative to this file." }

budget: { max_input_tokens: 120000, max_cost: 10.00 }

jobs:
  bug:
    each: inputs.reports
    item_key: item.name.replace('.md', '')
    parallel: 2
    min_success: 1
    workflow: bug.yaml
    with: { report: item, repo: inputs.repo }
