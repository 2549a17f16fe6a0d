apis: [anthropic]
subscription: claude
command:
  - claude
  - --print
  - --output-format=stream-json
  - --verbose
  - --model=${{ model }}
  # A project's own settings could name another base URL. Its CLAUDE.md comes in with `--add-dir`.
  - --setting-sources=user
  - --strict-mcp-config
  - --add-dir=${{ workdir }}
  # The rest need a person or a later session, or run at the provider, where the gate cannot see.
  - --tools=Agent,Bash,Edit,Glob,Grep,NotebookEdit,Read,Skill,WebFetch,Write
resume:
  args: ["--resume=${{ session }}"]
env:
  CLAUDE_CONFIG_DIR: ${{ home }}/.claude
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: 1
  CLAUDE_CODE_MAX_OUTPUT_TOKENS: ${{ output_limit }}
  CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD: 1
  CLAUDE_CODE_MAX_RETRIES: 4
  CLAUDE_CODE_AUTO_COMPACT_WINDOW: ${{ context_limit }}
  # It is true, and as root it will not skip its permission prompts otherwise.
  IS_SANDBOX: 1
files:
  .claude/settings.json:
    permissions:
      defaultMode: bypassPermissions
      additionalDirectories: ["${{ staging }}"]
    # The check goes straight to Anthropic. The job's `network` decides what may be fetched.
    skipWebFetchPreflight: true
variants:
  # A call may outlast the two minutes that it gives a command. The job's `timeout` still holds.
  - when: { delegates: true }
    env: { BASH_DEFAULT_TIMEOUT_MS: 86400000, BASH_MAX_TIMEOUT_MS: 86400000 }
  # It words its requests differently under a login, so it must believe that it has one.
  - when: { login: true }
    env: { ANTHROPIC_API_KEY: "", CLAUDE_CODE_OAUTH_TOKEN: "${{ api_key }}" }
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
