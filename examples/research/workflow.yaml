# A lead splits a question up, and calls a researcher for each part. It never sees the documents.
name: research

inputs:
  question:
    type: string
    default: Can I see Tarnby Light on a day trip from Wexmere in May, and what will it cost?
  library: { type: dir, default: library }

defaults:
  model: openai/gpt-5-mini

budget:
  max_cost: 0.50 # for the lead and its researchers together

jobs:
  lead:
    prompt: |
      Answer the question from what your researchers find. Ask each about one document.
      If one refuses, try another document. List what nobody could find under `unanswered`.
      If nothing at all was found, refuse with the code `nothing_found`.
    with:
      question: inputs.question
      documents: inputs.library.map(name, name)
    delegates:
      researcher: { max_calls: 8, parallel: 4 }
    result: { fields: { answer: string, sources: [string], unanswered: [string] } }
    checks:
      - that: size(result.sources) > 0 && result.sources.all(name, name in with.documents)
        message: The sources must be documents of the library.
        repair: true

  researcher:
    on_demand: true
    description: Reads one document of the library, and answers one question from it.
    request: { fields: { document: string, question: string } }
    prompt: |
      Answer the question from the document alone, and quote the words that you rely on.
      If it does not say, refuse with the code `not_covered`.
    with:
      question: item.question
      document: inputs.library[item.document]
    result: { fields: { finding: string, quote: string } }
