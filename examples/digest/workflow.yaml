# Summarises each article, merges the summaries under one headline, and renders a digest.
#
#   sekisho run examples/digest
#   sekisho run examples/digest -i 'articles=notes/*.md' --model openai/gpt-5-mini
#
# The default model is tiny. It shows the machinery, and it gets facts wrong.
name: digest

inputs:
  articles: { type: files, default: "articles/*.md" }

defaults:
  model: local/HuggingFaceTB/SmolLM2-360M-Instruct

budget:
  output_reserve: 400

jobs:
  summarize:
    each: inputs.articles
    parallel: 4
    prompt: Summarise the article in one sentence, in English.
    with: { article: item }
    result: summary@1

  merge:
    prompt: Write one short headline that covers all of the stories.
    with:
      stories: jobs.summarize.results.map(r, r.summary).join('\n')
    result: headline@1

  render:
    run: sh render.sh
    with:
      headline: jobs.merge.result.headline
      stories: jobs.summarize.results.map(r, r.summary).join('\n')
    files: [digest.md]
