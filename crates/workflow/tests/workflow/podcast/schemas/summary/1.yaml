type: object
properties:
  title: { type: string }
  points: { type: array, items: { type: string } }
required: [title, points]
additionalProperties: false
x-checks: ["size(result.points) > 0"]
