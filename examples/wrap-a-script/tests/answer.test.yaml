# Nothing is mocked: agent.py runs in its sandbox, and the gate measures what it sends.
cases:
  - name: it reads a note and answers
    replay: kiln.json
    expect:
      - jobs.answer.files['answer.md'].text.contains('14 March')
      - sends.map(it, it.decision) == ['admitted', 'admitted']

  - name: a dearer model stops the run, although the script apologises and exits 0
    inputs: { model: gpt-5-pro }
    expect:
      - run.status == 'over_budget' && jobs.answer.refusal.code == 'model_not_allowed'
      - sends.map(it, it.decision) == ['refused']
