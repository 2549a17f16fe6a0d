type: object
properties:
  headline:
    type: string
    pattern: '^[A-Z]([^."\\\n]|\.[0-9]){10,200}\.?$'
required: [headline]
additionalProperties: false
