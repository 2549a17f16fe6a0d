# The lead's mock is a script, so its calls are real: each is checked, counted and answered.
cases:
  - name: the lead goes on after a refusal
    mock:
      researcher:
        - result: { finding: It is open in May., quote: open from April to September }
        - refusal: { code: not_covered, reason: The timetable gives no fares. }
      lead:
        run: |
          sekisho call researcher '{"document": "tarnby-light.md", "question": "Open in May?"}'
          sekisho call researcher '{"document": "orrow-ferry.md", "question": "The fare?"}' |
            grep not_covered
        result: { answer: "Yes.", sources: [tarnby-light.md], unanswered: [the fare] }
    expect:
      - run.status == 'succeeded'
      - jobs.researcher.items[0].with.document.text.contains('212 steps')
      - jobs.researcher.refusals.map(it, it.code) == ['not_covered']

  - name: a bad request or a made-up document reaches no researcher
    mock:
      lead:
        run: |
          sekisho call researcher '{"question": "The fare?"}' | grep bad_request
          sekisho call researcher '{"document": "fares.md", "question": "The fare?"}' |
            grep expression_failed
        refusal: { code: nothing_found, reason: No document gives the fare. }
    expect:
      - run.status == 'refused'
      - jobs.researcher.refusals.map(it, it.code) == ['expression_failed']

  - name: a ninth call is refused
    mock:
      researcher: { result: { finding: Hourly., quote: every hour } }
      lead:
        run: |
          for n in 1 2 3 4 5 6 7 8 9; do
            sekisho call researcher '{"document": "wexmere.md", "question": "Train '$n'?"}' || true
          done | grep too_many_calls
        result: { answer: Hourly., sources: [wexmere.md], unanswered: [] }
    expect:
      - size(jobs.researcher.results) == 8
