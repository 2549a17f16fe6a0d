#!/bin/sh
# Installs llama-server under DIR, with a very small model for it to serve. Needs micromamba and curl.
set -eu

mkdir -p "${1:?usage: llama.sh DIR}"
dir=$(cd "$1" && pwd)/llama
converter=$(dirname "$0")/../../scripts/to_gguf.py
server='llama.cpp=9222=cpu*'
model=HuggingFaceTB/SmolLM2-135M-Instruct
files='{config.json,tokenizer.json,tokenizer_config.json,model.safetensors}'

if [ "$(cat "$dir/installed" 2>/dev/null)" != "$server $model" ]; then
    rm -rf "$dir"
    mkdir -p "$dir"
    {
        micromamba create --yes --quiet --prefix "$dir/server" --channel conda-forge "$server"
        python3 -m venv "$dir/python"
        "$dir/python/bin/pip" install --quiet gguf==0.19.0
        curl --fail --silent --show-error --location --retry 3 --create-dirs \
            --output-dir "$dir/source" --remote-name-all "${HF_ENDPOINT:-https://huggingface.co}/$model/resolve/main/$files"
        "$dir/python/bin/python" "$converter" "$dir/source" "$dir/model.gguf"
    } >&2
    echo "$server $model" >"$dir/installed"
fi

echo "export SEKISHO_TEST_LLAMA_SERVER='$dir/server/bin/llama-server'"
echo "export SEKISHO_TEST_LLAMA_MODEL='$dir/model.gguf'"
