mock:
  summarize: { result: { summary: The town of Marlow Bay opened a tidal power station. } }
  merge: { result: { headline: Tides and apples make the news } }

cases:
  - name: each article becomes a line under the headline
    mock:
      summarize[2]: { result: { summary: Growers in the valley picked a record crop of apples. } }
    expect:
      - size(jobs.summarize.results) == 3
      - jobs.render.files['digest.md'].text.startsWith('# Tides and apples make the news\n')
      - jobs.render.files['digest.md'].text.endsWith('- Growers in the valley picked a record crop of apples.\n')

  - name: what a model writes stays text
    inputs: { articles: articles/harbour.md }
    mock:
      summarize: { result: { summary: "A story that has <b> and [a link](x) in it." } }
    expect:
      - jobs.render.files['digest.md'].text.contains(r'\<b\> and \[a link\](x)')

  - name: a summary that runs on is repaired
    inputs: { articles: articles/harbour.md }
    mock:
      summarize:
        - result: { summary: The station opened on Monday morning. It has twelve turbines. }
        - result: { summary: The station opened on Monday with twelve turbines. }
    expect:
      - jobs.summarize.items[0].attempts[0].repairs == 1

  - name: an article that is refused stops the digest
    mock:
      summarize[1]: { refusal: { code: unreadable, reason: It is a scan. } }
    expect:
      - run.status == 'refused'
      - jobs.summarize.refusals[0].code == 'unreadable'
      - jobs.render.status == 'pending'
