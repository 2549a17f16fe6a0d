# collect and publish really run. The ids are those that collect.py gives the sample's stories:
# aac5ca9bd276 is the ferry, c272b0b02fd6 the fish ladder and 89ce4ea01fa4 the clock.
mock:
  fetch: { files: { news.xml: { from: sample/news.xml } } }
  summarize: { result: Something happened on the coast. }
  script: { result: { title: Ferries & fish }, files: { script.txt: Good morning. } }
  review: { result: { approved: true, feedback: "" } }
  speak: { files: { episode.wav: no real audio } }
answers: { approve: approve }

cases:
  - name: a new episode goes on top, without the stories of earlier ones
    date: 2027-03-02
    state:
      covered: ["aac5ca9bd276"]
      episodes: [{ title: The night ferry, date: 2027-03-01, path: a1/speak/episode.wav, bytes: 9 }]
    expect:
      - jobs.summarize.items.map(it, it.key) == ['c272b0b02fd6', '89ce4ea01fa4']
      - size(state.covered) == 3
      - state.episodes.map(it, it.title) == ['Ferries & fish', 'The night ferry']
      - jobs.publish.files['feed.xml'].text.contains('<title>Ferries &amp; fish</title>')
      - jobs.publish.files['feed.xml'].text.contains('Tue, 02 Mar 2027')
      - jobs.publish.files['feed.xml'].text.contains('"http://localhost:8080/a1/speak/episode.wav"')

  - name: a quiet day has nothing to do
    state: { covered: ["aac5ca9bd276", "c272b0b02fd6", "89ce4ea01fa4"] }
    expect:
      - run.status == 'nothing_to_do'
      - size(jobs.script.attempts) == 0

  - name: a page that is no feed is not a quiet day
    mock:
      fetch: { files: { news.xml: <html><p>Back soon.</p></html> } }
    expect:
      - run.status == 'failed' && jobs.collect.refusal.code == 'command_failed'

  - name: an advertisement is dropped, and a story that failed is kept for tomorrow
    mock:
      summarize[aac5ca9bd276]: { refusal: { code: advertisement, reason: It sells tickets. } }
      summarize[c272b0b02fd6]: { exit: 1 }
    expect:
      - size(jobs.script.with.summaries) == 1
      - state.covered == ['aac5ca9bd276', '89ce4ea01fa4']

  - name: the reviewer sends a script back, and only the second is spoken
    mock:
      script:
        - { result: { title: Trout }, files: { script.txt: Six hundred trout. } }
        - { result: { title: Trout }, files: { script.txt: Sixty trout. } }
      review:
        - result: { approved: false, feedback: It was sixty. }
        - result: { approved: true, feedback: "" }
    expect:
      - jobs.script.with.feedback.feedback == 'It was sixty.'
      - jobs.speak.attempts.map(it, it.with.script.text) == ['Sixty trout.']

  - name: a script that never passes is not spoken
    mock:
      review: { result: { approved: false, feedback: The clock is missing. } }
    expect:
      - jobs.review.refusal.code == 'rounds_exhausted'
      - size(jobs.speak.attempts) == 0 && state.covered == []

  - name: a person sends it back, and is asked again
    answers: { approve: [{ reject: Start with the clock. }, approve] }
    expect:
      - jobs.script.with.feedback == 'Start with the clock.'
      - size(jobs.approve.attempts) == 2 && size(state.episodes) == 1
