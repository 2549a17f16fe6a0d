apis: [gemini]
command: [gemini, --output-format=stream-json, --approval-mode=yolo, --skip-trust,
          "--model=${{ model }}"]
resume:
  command: [gemini, --output-format=stream-json, --approval-mode=yolo, --skip-trust,
            "--model=${{ model }}", "--resume=${{ session }}"]
env:
  GEMINI_CLI_SYSTEM_SETTINGS_PATH: ${{ home }}/.gemini/system.json
files:
  # System settings win over a project's own.
  .gemini/system.json:
    security: { auth: { selectedType: gemini-api-key } }
    context: { includeDirectories: ["${{ staging }}"] }
    privacy: { usageStatisticsEnabled: false }
    telemetry: { enabled: false }
    general: { enableAutoUpdate: false, enableAutoUpdateNotification: false }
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
  - when: { type: error }
    log: "warning: ${{ message }}"
  - when: { type: result, status: error }
    error: ${{ error.message ?? status }}
  - when: { type: result }
