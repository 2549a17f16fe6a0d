apis: [openai]
subscription: chatgpt
command: [codex, exec, --json, --skip-git-repo-check]
resume:
  args: [resume, "${{ session }}", "-"]
env:
  CODEX_HOME: ${{ home }}/.codex
files:
  .codex/config.toml:
    model: ${{ model }}
    model_provider: sekisho
    model_providers:
      # Named "OpenAI", it would compact on the server, into a form that the gate cannot measure.
      sekisho: { name: sekisho, base_url: "${{ base_url }}", env_key: OPENAI_API_KEY }
    # It gives up on a refused send, so it has to compact ahead of time.
    model_context_window: ${{ input_limit }}
    model_auto_compact_token_limit: ${{ compact_at }}
    # A login shell would reset PATH, and lose the job's toolchains.
    allow_login_shell: false
    web_search: disabled
    check_for_update_on_startup: false
    analytics: { enabled: false }
    feedback: { enabled: false }
    features: { plugins: false, apps: false, unbounded_connection_retries: false }
variants:
  - when: { auto_review: false }
    files:
      # The job's sandbox confines it.
      .codex/config.toml: { sandbox_mode: danger-full-access, approval_policy: never }
  - when: { auto_review: true }
    # Without a model catalogue, the work model would review its own commands.
    setup: codex debug models --bundled >"$CODEX_HOME/models.json"
    files:
      .codex/config.toml:
        model_catalog_json: ${{ home }}/.codex/models.json
        approval_policy: on-request
        approvals_reviewer: auto_review
  - when: { auto_review: true, workdir_writable: true }
    files:
      .codex/config.toml:
        sandbox_mode: workspace-write
        sandbox_workspace_write: { writable_roots: ["${{ staging }}"], exclude_slash_tmp: true }
  # Under `workspace-write`, every command would fail to make its mount points in the folder.
  - when: { auto_review: true, workdir_writable: false }
    files:
      .codex/config.toml:
        default_permissions: sekisho
        permissions:
          sekisho:
            filesystem: { ":root": read, ":tmpdir": write, "${{ staging }}": write }
output:
  - when: { type: thread.started }
    session: ${{ thread_id }}
  - when: { type: item.completed, item.type: agent_message }
    final: ${{ item.text }}
    log: ${{ item.text }}
  - when: { type: item.started, item.type: command_execution }
    log: $ ${{ item.command }}
  - when: { type: item.completed, item.type: command_execution, item.status: failed }
    log: exit code ${{ item.exit_code }}
  - when: { type: item.completed, item.status: declined }
    log: "declined: ${{ item.command ?? item.type }}"
  - when: { type: item.started, item.type: file_change }
    log: ${{ item.changes.0.kind }} ${{ item.changes.0.path }}
  - when: { type: item.completed, item.status: failed }
    log: ${{ item.type }} failed
  - when: { type: item.started }
    log: ${{ item.tool ?? item.type }}
  - when: { type: item.completed, item.type: error }
    log: "warning: ${{ item.message }}"
  - when: { type: error }
    log: "warning: ${{ message }}"
  - when: { type: turn.failed }
    error: ${{ error.message }}
