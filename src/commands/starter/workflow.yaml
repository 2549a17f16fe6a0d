# yaml-language-server: $schema=workflow.schema.json
name: starter

inputs:
  notes: { type: files, default: "notes/*.md" } # or: sekisho run . -i notes='other/*.md'

jobs:
  # Runs once for each note, in a sandbox. What it prints is its result, and must fit the schema.
  count:
    each: inputs.notes
    with: { note: item }
    run: |
      printf '{"words": %d}' "$(wc -w < "$INPUT_NOTE")"
    result: { fields: { words: integer } }

  # Waits for `count`, because it reads it. A job writes only to its staging, and the files that it
  # declares are published when the whole run has succeeded.
  report:
    with:
      notes: size(jobs.count.results)
      words: sum(jobs.count.results.map(note, note.words))
    run: echo "$INPUT_NOTES notes, $INPUT_WORDS words" > "$SEKISHO_STAGING/report.txt"
    files: [report.txt]

  # To add a model, set OPENAI_API_KEY (or name another provider) and uncomment this job.
  # summarize:
  #   each: inputs.notes
  #   with: { note: item }
  #   model: openai/gpt-5-mini
  #   prompt: Summarise the note in one sentence.
  #   budget: { max_cost: 0.05 }
