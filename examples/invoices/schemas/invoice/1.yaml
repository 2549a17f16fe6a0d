type: object
properties:
  supplier: { type: string }
  number:
    type: string
    description: The invoice's number alone, in capitals.
    # Payments are told apart by it, so it has few ways to be spelt.
    pattern: '^[A-Z0-9][A-Z0-9/-]*$'
  currency: { type: string, description: Its ISO 4217 code. }
  lines:
    type: array
    items:
      type: object
      properties:
        quantity: { type: integer }
        unit_cents: { type: integer }
      required: [quantity, unit_cents]
      additionalProperties: false
  tax_cents: { type: integer }
  total_cents: { type: integer }
required: [supplier, number, currency, lines, tax_cents, total_cents]
additionalProperties: false

# Unlike the rest of the schema, these are not shown to the model, so it cannot bend a figure to fit.
x-checks:
  - that: result.total_cents == sum(result.lines.map(it, it.quantity * it.unit_cents)) + result.tax_cents
    message: the lines and the tax do not add up to the total
  - that: result.currency == 'EUR' && result.total_cents > 0
    message: only a positive amount in euros can be paid
