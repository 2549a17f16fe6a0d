# Without a title, it would ask a model for one.
command: [opencode, run, --format=json, --title=job]
resume:
  args: ["--session=${{ session }}"]
env:
  OPENCODE_DISABLE_MODELS_FETCH: 1
  OPENCODE_DISABLE_AUTOUPDATE: 1
  OPENCODE_DISABLE_PROJECT_CONFIG: 1
  OPENCODE_CONFIG_CONTENT:
    model: sekisho/${{ model }}
    small_model: sekisho/${{ model }}
    enabled_providers: [sekisho]
    # Switching off a project's settings switches this off too.
    instructions: ["${{ workdir }}/AGENTS.md"]
    permission: allow
    share: disabled
    # It compacts at `limit.input` less this.
    compaction: { reserved: 0 }
    provider:
      sekisho:
        npm: "@ai-sdk/openai-compatible"
        options: { baseURL: "${{ base_url }}", apiKey: "${{ api_key }}" }
        models:
          ${{ model }}:
            # Else it sends an error text in the place of each image and PDF that it reads.
            modalities: { input: [text, image, pdf], output: [text] }
            limit:
              context: ${{ context_limit }}
              input: ${{ compact_at }}
              output: ${{ output_limit }}
variants:
  # A call may outlast the two minutes that it gives a command. The job's `timeout` still holds.
  - when: { delegates: true }
    env: { OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS: 86400000 }
  - when: { provider: openai }
    env:
      OPENCODE_CONFIG_CONTENT: { provider: { sekisho: { npm: "@ai-sdk/openai" } } }
  - when: { api: anthropic }
    env:
      OPENCODE_CONFIG_CONTENT:
        provider: { sekisho: { npm: "@ai-sdk/anthropic", options: { baseURL: "${{ base_url }}/v1" } } }
  - when: { api: gemini }
    env:
      OPENCODE_CONFIG_CONTENT:
        provider: { sekisho: { npm: "@ai-sdk/google", options: { baseURL: "${{ base_url }}/v1beta" } } }
output:
  - when: { type: step_start }
    session: ${{ sessionID }}
  - when: { type: text }
    final: ${{ part.text }}
    log: ${{ part.text }}
  - when: { type: tool_use, part.tool: bash }
    log: $ ${{ part.state.input.command }}
  - when: { type: tool_use }
    log: ${{ part.tool }} ${{ part.state.input.filePath ?? part.state.input.pattern }}
  - when: { type: error }
    error: ${{ error.data.message ?? error.name }}
