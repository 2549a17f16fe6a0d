name: wrap-a-script
description: Runs an existing agent script, unchanged, behind the gate and in a sandbox.

inputs:
  notes: { type: dir, default: notes }
  question: { default: "When can the kiln be fired again?" }
  model: { default: gpt-5-mini }

jobs:
  answer:
    # The script writes to its current folder, so it starts in the one that it may write.
    run: |
      cd "$SEKISHO_STAGING"
      python3 "$SEKISHO_WORKDIR/agent.py" "$INPUT_NOTES" "$INPUT_QUESTION"
    with: { notes: inputs.notes, question: inputs.question }
    env: { MODEL: "${{ inputs.model }}" }
    files: [answer.md]
    providers: [openai]
    timeout: 5m
    budget:
      allow_models: [gpt-5-mini, gpt-5-nano]
      max_input_tokens: 20000
      max_sends: 10
      max_cost: 0.10
