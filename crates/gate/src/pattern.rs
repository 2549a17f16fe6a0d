//! Which models a key under `models`, or an entry of `allow_models`, stands for.

use sekisho_protocol::ModelName;

/// `gpt-5` also stands for `GPT-5` and `gpt-5-2025-08-07`, or a limit could be spelled around.
pub(crate) fn covers(pattern: &str, model: &ModelName) -> bool {
    let [pattern, provider, name] = [pattern, &model.provider, &model.name].map(str::to_lowercase);
    let name = name.strip_prefix("models/").unwrap_or(&name);
    let mut names = [Some(name), without_version(name)].into_iter().flatten();
    names.any(|name| wildcard(&pattern, name) || wildcard(&pattern, &format!("{provider}/{name}")))
}

fn without_version(name: &str) -> Option<&str> {
    ["-0000-00-00", "-00000000", "@00000000", "-latest", ":latest"].into_iter().find_map(|shape| {
        let (stem, suffix) = name.split_at_checked(name.len().checked_sub(shape.len())?)?;
        let zeroed = suffix.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
        zeroed.eq(shape.bytes()).then_some(stem)
    })
}

fn wildcard(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    middle.split('*').fold(between, |text, part| Some(text?.split_once(part)?.1)).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_the_spellings_of_its_model_and_no_sibling() {
        for (pattern, model, expected) in [
            ("gpt-5", "openai/gpt-5", true),
            ("openai/gpt-5", "openai/GPT-5-2025-08-07", true),
            ("claude-sonnet-4-5", "anthropic/claude-sonnet-4-5-20250929", true),
            ("gemini-2.5-pro", "gemini/models/gemini-2.5-pro", true),
            ("llama3", "ollama/llama3:latest", true),
            ("gpt-*-mini*", "openai/gpt-5-mini", true),
            ("openai/*", "openai/モデル", true),
            ("gpt-5", "openai/gpt-5-mini", false),
            ("azure/gpt-5", "openai/gpt-5", false),
            ("a*a", "p/a", false),
        ] {
            assert_eq!(covers(pattern, &model.parse().unwrap()), expected, "{pattern} on {model}");
        }
    }
}
