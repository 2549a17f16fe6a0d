# The agents are mocked, but their edits are real: each is made in a clone, and the sample's tests run on it.
inputs: { repo: sample }
mock:
  bug[full-boat]/fix:
    run: sed -i 's/< SEATS/<= SEATS/' ferry.py
    result: { summary: The last seat counts. }
  bug[midnight]/fix:
    run: sed -i 's/return \(minute_of_day.*\)/return (\1) % 1440/' ferry.py
    result: { summary: Times wrap at midnight. }
  bug/review: { result: { approved: true, feedback: "" } }
answers: { bug/approve: approve }

cases:
  - name: each report gets a patch of its own
    expect:
      - size(jobs.bug.results) == 2
      - jobs.bug.results[0].patch.text.contains('+    return taken + wanted <= SEATS')
      - jobs.bug.results[1].patch.text.contains('% 1440')
      - "!jobs.bug.results[1].patch.text.contains('<= SEATS')"

  - name: a fix that breaks a test goes back with the failure
    mock:
      bug[full-boat]/fix:
        - run: sed -i 's/< SEATS/< SEATS + 2/' ferry.py
          result: { summary: More room. }
        - run: sed -i 's/< SEATS + 2/<= SEATS/' ferry.py
          result: { summary: The last seat counts. }
    expect:
      - "jobs['bug[full-boat]/fix'].with.feedback.contains('FAIL: test_a_full_boat_has_none')"
      - size(jobs['bug[full-boat]/review'].attempts) == 1
      - jobs.bug.results[0].patch.text.contains('+    return taken + wanted <= SEATS')

  - name: an agent that claims a fix and changes nothing gets no further
    mock:
      bug[midnight]/fix: { result: { summary: All fixed. } }
    expect:
      - run.status == 'succeeded' && size(jobs.bug.results) == 1
      - jobs['bug[midnight]/test'].refusal.code == 'rounds_exhausted'
      - size(jobs['bug[midnight]/approve'].attempts) == 0

  - name: what the reviewer sends back is tested again
    mock:
      bug[full-boat]/review:
        - result: { approved: false, feedback: Add a test. }
        - result: { approved: true, feedback: "" }
    expect:
      - jobs['bug[full-boat]/fix'].with.feedback.feedback == 'Add a test.'
      - size(jobs['bug[full-boat]/test'].attempts) == 2
      - size(jobs['bug[midnight]/test'].attempts) == 1

  - name: a report that cannot be reproduced does not hold up the other
    mock:
      bug[full-boat]/fix: { refusal: { code: cannot_reproduce, reason: It books. } }
    expect:
      - jobs.bug.refusals.map(it, it.code) == ['cannot_reproduce']
      - jobs.bug.results.map(it, it.summary) == ['Times wrap at midnight.']

  - name: a person takes one patch and rejects the other
    answers: { "bug[midnight]/approve": reject }
    expect:
      - jobs.bug.refusals.map(it, it.code) == ['rejected']
      - jobs.bug.results.map(it, it.summary) == ['The last seat counts.']
