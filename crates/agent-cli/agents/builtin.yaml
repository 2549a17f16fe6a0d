# Sekisho's own agent. It reads the brief itself, so it is sent no prompt.
command: ["${{ sekisho }}", __agent, "${{ brief }}"]
stdin: ""
resume:
  args: [--repair]
  stdin: "${{ violations }}"
output:
  - { when: { type: activity }, log: "${{ text }}" }
  - { when: { type: final }, final: "${{ text }}", log: "${{ text }}" }
  - { when: { type: error }, error: "${{ text }}" }
