apis: [anthropic]
# Only the settings below are read: a project's own could name another base URL.
command: [claude, --print, --output-format=stream-json, --verbose, --setting-sources=user,
          --strict-mcp-config, "--model=${{ model }}"]
resume:
  command: [claude, --print, --output-format=stream-json, --verbose, --setting-sources=user,
            --strict-mcp-config, "--model=${{ model }}", "--resume=${{ session }}"]
env:
  CLAUDE_CONFIG_DIR: ${{ home }}/.claude
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: 1
  CLAUDE_CODE_MAX_OUTPUT_TOKENS: ${{ output_limit }}
  CLAUDE_CODE_MAX_RETRIES: 4
  CLAUDE_CODE_AUTO_COMPACT_WINDOW: ${{ context_limit }}
  # It is true, and as root it will not skip its permission prompts otherwise.
  IS_SANDBOX: 1
files:
  .claude/settings.json:
    permissions:
      defaultMode: bypassPermissions
      additionalDirectories: ["${{ staging }}"]
      # This one runs at the provider, where the gate cannot measure it.
      deny: [WebSearch]
output:
  - when: { type: system, subtype: init }
    session: ${{ session_id }}
  - when: { type: system, subtype: compact_boundary }
    log: compacted the conversation
  - when: { type: assistant, message.content.0.type: text }
    log: ${{ message.content.0.text }}
  - when: { type: assistant, message.content.0.name: Bash }
    log: $ ${{ message.content.0.input.command }}
  - when: { type: assistant, message.content.0.type: tool_use }
    log: >-
      ${{ message.content.0.name }}
      ${{ message.content.0.input.file_path ?? message.content.0.input.description
       ?? message.content.0.input.pattern }}
  # Its `subtype` is "success" even after an API error.
  - when: { type: result, is_error: true }
    error: ${{ result ?? errors.0 ?? subtype }}
  - when: { type: result }
    final: ${{ result }}
