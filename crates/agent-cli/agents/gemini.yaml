apis: [gemini]
# `--skip-trust` lets it run, but comes too late to let a project's own settings in.
command: [gemini, --output-format=stream-json, --approval-mode=yolo, --skip-trust,
          "--model=${{ model }}"]
resume:
  args: ["--resume=${{ session }}"]
env:
  GEMINI_CLI_NO_RELAUNCH: "true"
files:
  .gemini/settings.json:
    security: { auth: { selectedType: gemini-api-key } }
    context:
      # Its file tools refuse any path outside these and the working folder.
      includeDirectories: ["${{ staging }}", "${{ inputs }}"]
      # Else `@word` in a prompt, as in an e-mail address, sends any file with `word` in its name.
      fileFiltering: { enableRecursiveFileSearch: false }
    # A share of the window that it believes every model to have.
    model: { compressionThreshold: "${{ compact_at / 1048576 }}" }
    privacy: { usageStatisticsEnabled: false }
    telemetry: { enabled: false }
    general: { enableAutoUpdate: false, enableAutoUpdateNotification: false }
  .gemini/policies/sekisho.toml:
    rule:
      # These run at the provider, where the gate cannot see.
      - { toolName: [google_web_search, web_fetch], decision: deny, priority: 999 }
variants:
  # It ends a command after five silent minutes, and a call is silent. The job's `timeout` still holds.
  - when: { delegates: true }
    files:
      .gemini/settings.json: { tools: { shell: { inactivityTimeout: 86400 } } }
output:
  - when: { type: init }
    session: ${{ session_id }}
  - when: { type: message, role: assistant }
    final_part: ${{ content }}
  # What it said before a tool call was not its final message.
  - when: { type: tool_use, tool_name: run_shell_command }
    final: ""
    log: $ ${{ parameters.command }}
  - when: { type: tool_use }
    final: ""
    log: ${{ tool_name }} ${{ parameters.file_path ?? parameters.dir_path ?? parameters.pattern }}
  # It gives up in mid-answer, calls that a warning, and reports success.
  - when: { type: error, message: "Loop detected, stopping execution" }
    error: ${{ message }}
  - when: { type: error }
    log: "warning: ${{ message }}"
  - when: { type: result, status: error }
    error: ${{ error.message ?? status }}
  - when: { type: result }
