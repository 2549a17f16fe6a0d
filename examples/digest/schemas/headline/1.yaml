type: object
properties:
  headline:
    type: string
    pattern: '^[A-Z]([^."\\\n]|[0-9]\.[0-9]|[ap]\.m\.|[A-Z][a-z]{0,2}\.[ A-Z]){10,200}\.?$'
required: [headline]
additionalProperties: false
