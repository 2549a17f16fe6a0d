mock:
  invoice[paper.txt]/extract:
    result: &paper
      supplier: Brackenford Paper Mill
      number: BP-2041
      currency: EUR
      lines: [{ quantity: 12, unit_cents: 850 }, { quantity: 40, unit_cents: 120 }]
      tax_cents: 3000
      total_cents: 18000
  invoice[kiln.txt]/extract:
    result:
      supplier: Thornwick Refractories
      number: TR-877
      currency: EUR
      lines: [{ quantity: 2, unit_cents: 31000 }, { quantity: 4, unit_cents: 5500 }]
      tax_cents: 16800
      total_cents: 100800
  invoice/pay: { result: { id: p-1 } }

cases:
  - name: a small invoice is paid while a large one waits
    expect:
      - run.status == 'waiting'
      - jobs['invoice[paper.txt]/approve'].status == 'skipped'
      - jobs['invoice[paper.txt]/pay'].status == 'succeeded'
      - jobs['invoice[kiln.txt]/approve'].question == 'Pay EUR 1008.00 to Thornwick Refractories?'
      - size(jobs['invoice[kiln.txt]/pay'].attempts) == 0

  - name: once approved, it is paid to the account on file
    answers: { invoice/approve: approve }
    expect:
      - "jobs['invoice[kiln.txt]/pay'].with == {'account': '7310-0952', 'cents': 100800, 'reference': 'TR-877'}"
      - sum(jobs.invoice.results.map(it, it.cents)) == 118800

  - name: a rejected invoice is not paid
    answers: { invoice/approve: reject }
    expect:
      - run.status == 'refused'
      - size(jobs['invoice[kiln.txt]/pay'].attempts) == 0
      - jobs['invoice[paper.txt]/pay'].status == 'succeeded'

  - name: a total that is a cent off is neither repaired nor paid
    inputs: { invoices: inbox/paper.txt }
    mock:
      invoice[paper.txt]/extract:
        - result: { <<: *paper, total_cents: 18001 }
        - result: *paper
    expect:
      - run.status == 'failed'
      - jobs['invoice[paper.txt]/extract'].refusal.reason.contains('do not add up')
      - size(jobs['invoice[paper.txt]/pay'].attempts) == 0

  - name: an unknown supplier is not paid
    inputs: { invoices: inbox/paper.txt }
    mock:
      invoice[paper.txt]/extract: { result: { <<: *paper, supplier: Brackenford Papers } }
    expect:
      - run.status == 'failed'
      - jobs['invoice[paper.txt]/extract'].refusal.reason.contains('no account on file')

  - name: an invoice that came twice is paid once
    mock:
      invoice[kiln.txt]/extract: { result: *paper }
    expect:
      - size(jobs.invoice.results) == 2
      - size(jobs['invoice[paper.txt]/pay'].attempts + jobs['invoice[kiln.txt]/pay'].attempts) == 1

  - name: a payment that broke off waits for a person, and is not tried again
    inputs: { invoices: inbox/paper.txt }
    mock:
      invoice/pay: { exit: 1 }
    expect:
      - run.status == 'waiting' && jobs['invoice[paper.txt]/pay'].status == 'unknown'
      - size(jobs['invoice[paper.txt]/pay'].attempts) == 1
