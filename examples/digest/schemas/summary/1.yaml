type: object
properties:
  summary:
    type: string
    # One sentence, on one line. The first full stop ends it, unless it stands in a number or an
    # abbreviation ("5.8", "St. Orrin"). A small model that may go on, does.
    pattern: '^[A-Z]([^."\\\n]|[0-9]\.[0-9]|[ap]\.m\.|[A-Z][a-z]{0,2}\.[ A-Z]){20,400}\.$'
required: [summary]
additionalProperties: false
