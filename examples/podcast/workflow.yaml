name: podcast
description: Turns the stories that earlier episodes did not cover into a new episode.

inputs:
  news: { default: "http://localhost:8000/news.xml", description: An RSS 2.0 feed. }
  site: { default: "http://localhost:8080", description: Where the out folder is served. }

state:
  covered: { default: [] }
  episodes: { default: [] }

budget: { max_input_tokens: 60000, max_cost: 2.00 }

jobs:
  fetch:
    run: curl -fsSL --url "$INPUT_URL" -o "$SEKISHO_STAGING/news.xml"
    with: { url: inputs.news }
    network: ["${{ inputs.news }}"]
    files: [news.xml]
    timeout: 1m
    retries: 2

  collect:
    run: python3 collect.py
    with: { news: "jobs.fetch.files['news.xml']", covered: state.covered }
    result: { fields: { stories: [{ id: string, title: string, text: string }] } }
    stop_if: size(result.stories) == 0

  summarize:
    each: jobs.collect.result.stories
    item_key: item.id
    min_success: 1
    model: openai/gpt-5-mini
    prompt: Summarise the story in two sentences. Refuse if it is an advertisement.
    with: { story: item }

  script:
    agent: codex
    model: openai/gpt-5.5
    prompt: |
      Write script.txt, the episode of ${{ run.date }} of the news podcast "Coast and Valley".
      Tell every story, and add no facts. A speech synthesiser will read the file as it is,
      so write plain sentences, with no headings, markup or stage directions.
    with: { summaries: jobs.summarize.results }
    files: [script.txt]
    result: { fields: { title: string } }

  review:
    model: openai/gpt-5-mini
    prompt: Approve the script only if it tells every story and says nothing that the summaries do not.
    with: { script: "jobs.script.files['script.txt']", summaries: jobs.summarize.results }
    result: { fields: { approved: boolean, feedback: string } }
    send_back: { to: script, if: "!result.approved", max: 3 }

  speak:
    run: espeak-ng -v en-gb -f "$INPUT_SCRIPT" -w "$SEKISHO_STAGING/episode.wav"
    needs: [review]
    with: { script: "jobs.script.files['script.txt']" }
    files: [episode.wav]

  approve:
    ask: Publish "${{ jobs.script.result.title }}"?
    with: { script: "jobs.script.files['script.txt']", audio: "jobs.speak.files['episode.wav']" }
    send_back: { to: script, max: 3 }
    # Another run may have published these stories while this one waited.
    stop_if: jobs.collect.result.stories.exists(story, story.id in state.covered)

  publish:
    run: python3 feed.py
    needs: [approve]
    with:
      site: inputs.site
      episodes: |
        [{
          'title': jobs.script.result.title,
          'date': run.date,
          'path': run.id + '/speak/episode.wav',
          'bytes': jobs.speak.files['episode.wav'].size
        }] + state.episodes
    files: [feed.xml]
    remember:
      episodes: with.episodes
      # A story whose summary failed, as in an outage, is left for the next episode.
      covered: state.covered + jobs.summarize.items.filter(it, it.status != 'failed').map(it, it.key)
