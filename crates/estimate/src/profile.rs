//! How each family of models turns a request into tokens.
//!
//! Sources: OpenAI's guides on images and reasoning; Anthropic's pages on pricing, vision and
//! context windows; Google's on tokens and media resolution. "Recorded" marks what was read off
//! recorded traffic instead.

use crate::media::image::Rule;
use crate::text::Tokenizer;
use crate::{Wire, name};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Profile {
    pub tokenizer: Tokenizer,
    /// The rows of `data/overheads.tsv` that apply, and those for Chat Completions.
    pub frame: &'static str,
    pub chat_frame: &'static str,
    pub notation: Notation,
    /// Tokens in every request, beyond the frame's.
    pub preamble: u64,
    /// The hidden prompt that comes with tools, when a call is optional and when it is forced.
    pub tool_prompt: [u64; 2],
    /// Whether reasoning from before the last user turn stays in the context.
    pub keeps_reasoning: bool,
    /// The characters of encrypted reasoning that are envelope and not content (recorded).
    pub seal_envelope: usize,
    pub image: Rule,
    /// Tokens for a PDF page, beyond its text and the frame's.
    pub page: f64,
    pub audio_second: f64,
    pub video_second: f64,
}

/// How tools and their calls are written out for the model (all recorded).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Notation {
    /// OpenAI: TypeScript types with comments.
    TypeScript,
    /// Claude: JSON, and a tag for each argument.
    Tagged,
    /// Gemini to 2.0: only the names and descriptions are counted.
    Words,
    /// Gemini 2.5: Python functions and data classes.
    Python,
    /// Gemini 3: JSON with bare keys and a special token for quotes.
    Bare,
    /// The chat templates of open models: JSON on one line, or indented.
    Json,
    IndentedJson,
}

const fn tiles(base: u32, per_tile: u32) -> Rule {
    Rule::Tiles { base, per_tile }
}

const fn patches(max: u32, max_original: u32, each: f64) -> Rule {
    Rule::Patches { side: 32, max_edge: u32::MAX, max, max_original, each }
}

const GPT_4O: Profile = Profile {
    tokenizer: Tokenizer::O200k,
    frame: "gpt-4",
    chat_frame: "gpt-4-chat",
    notation: Notation::TypeScript,
    preamble: 0,
    tool_prompt: [0, 0],
    keeps_reasoning: false,
    seal_envelope: 900,
    image: tiles(85, 170),
    page: 0.0,
    audio_second: 10.0,
    video_second: 0.0,
};
const GPT_4: Profile = Profile { tokenizer: Tokenizer::Like(&["cl100k"]), ..GPT_4O };
const O_SERIES: Profile = Profile { frame: "gpt-5", image: tiles(75, 150), ..GPT_4O };
const GPT_5: Profile = Profile { chat_frame: "gpt-5-chat", image: tiles(70, 140), ..O_SERIES };
const GPT_5_MINI: Profile = Profile { image: patches(1536, 1536, 1.2), ..GPT_5 };
const GPT_5_4: Profile = Profile { image: patches(2500, 10_000, 1.2), ..GPT_5 };
const GPT_5_6: Profile =
    Profile { image: patches(2500, 30_000, 1.2), keeps_reasoning: true, ..GPT_5 };

const CLAUDE_4: Profile = Profile {
    tokenizer: Tokenizer::Claude3,
    frame: "claude",
    chat_frame: "claude",
    notation: Notation::Tagged,
    preamble: 0,
    tool_prompt: [313, 315],
    keeps_reasoning: false,
    seal_envelope: 230,
    image: Rule::Patches { side: 28, max_edge: 1568, max: 1568, max_original: 1568, each: 1.0 },
    page: 1568.0,
    audio_second: 0.0,
    video_second: 0.0,
};
const CLAUDE_4_5: Profile = Profile { tool_prompt: [496, 588], ..CLAUDE_4 };
const CLAUDE_4_6: Profile = Profile { tool_prompt: [497, 589], keeps_reasoning: true, ..CLAUDE_4 };
const CLAUDE_5: Profile = Profile {
    tokenizer: Tokenizer::Claude47,
    frame: "claude-4.7",
    chat_frame: "claude-4.7",
    tool_prompt: [354, 474],
    image: Rule::Patches { side: 28, max_edge: 2576, max: 4784, max_original: 4784, each: 1.0 },
    ..CLAUDE_4_6
};
/// A Claude whose tool prompt is not published gets the longest that is.
const CLAUDE_NEXT: Profile = Profile { tool_prompt: [675, 804], ..CLAUDE_5 };

const GEMINI_2: Profile = Profile {
    tokenizer: Tokenizer::Like(&["gemma"]),
    frame: "gemini-2",
    chat_frame: "gemini-2",
    notation: Notation::Words,
    preamble: 0,
    tool_prompt: [0, 0],
    keeps_reasoning: false,
    seal_envelope: 80,
    image: Rule::Crops,
    page: 258.0,
    audio_second: 25.0,
    video_second: 258.0,
};
const GEMINI_2_5: Profile = Profile {
    frame: "gemini-2.5",
    chat_frame: "gemini-2.5",
    notation: Notation::Python,
    image: Rule::Flat,
    audio_second: 32.0,
    video_second: 263.0,
    ..GEMINI_2
};
const GEMINI_3: Profile = Profile {
    frame: "gemini-3",
    chat_frame: "gemini-3",
    notation: Notation::Bare,
    image: Rule::Grid,
    page: 520.0,
    video_second: 70.0,
    ..GEMINI_2
};

/// A model that nothing here names: the dearest of the current open tokenizers, and room for a
/// chat template with a system prompt of its own.
const UNKNOWN: Profile = Profile {
    tokenizer: Tokenizer::Like(&["llama3", "qwen", "deepseek", "gemma"]),
    frame: "open",
    chat_frame: "open",
    notation: Notation::Json,
    keeps_reasoning: true,
    seal_envelope: 0,
    image: Rule::Patches {
        side: 28,
        max_edge: u32::MAX,
        max: 16_384,
        max_original: 16_384,
        each: 1.0,
    },
    page: 1568.0,
    ..GEMINI_2_5
};

const fn open(family: &'static [&'static str]) -> Profile {
    Profile { tokenizer: Tokenizer::Like(family), ..UNKNOWN }
}

/// The first row with a pattern that starts the model's name applies; a pattern that begins with
/// `*` may stand anywhere in it. Each maker's last row takes the models that are yet to come.
static PROFILES: &[(&[&str], Profile)] = &[
    (&["gpt-oss"], Profile { tokenizer: Tokenizer::O200k, preamble: 40, ..UNKNOWN }),
    (&["gpt-4o-mini"], Profile { image: tiles(2833, 5667), ..GPT_4O }),
    (&["gpt-4.1-mini"], Profile { image: patches(1536, 1536, 1.62), ..GPT_4O }),
    (&["gpt-4.1-nano"], Profile { image: patches(1536, 1536, 2.46), ..GPT_4O }),
    (&["gpt-4o", "gpt-4.", "chatgpt-4o", "gpt-audio"], GPT_4O),
    (&["gpt-4", "gpt-3"], GPT_4),
    (&["o4-mini", "codex-mini"], Profile { image: patches(1536, 1536, 1.72), ..O_SERIES }),
    (&["o1", "o3", "computer-use"], O_SERIES),
    (&["gpt-5-nano", "gpt-5.4-nano"], Profile { image: patches(1536, 1536, 2.46), ..GPT_5 }),
    (&["gpt-5-mini", "gpt-5.4-mini", "gpt-5.2", "gpt-5.3"], GPT_5_MINI),
    (&["gpt-5.4", "gpt-5.5"], GPT_5_4),
    (&["gpt-5.6", "gpt-5.7", "gpt-5.8", "gpt-5.9"], GPT_5_6),
    (&["gpt-5"], GPT_5),
    (&["gpt-", "codex", "chatgpt", "chat-latest"], GPT_5_6),
    (&["claude-3-opus"], Profile { tool_prompt: [530, 281], ..CLAUDE_4 }),
    (&["claude-3-sonnet"], Profile { tool_prompt: [159, 235], ..CLAUDE_4 }),
    (&["claude-3-haiku"], Profile { tool_prompt: [264, 340], ..CLAUDE_4 }),
    (&["claude-3-5-haiku"], Profile { tool_prompt: [264, 355], ..CLAUDE_4 }),
    (&["claude-3-5"], Profile { tool_prompt: [346, 315], ..CLAUDE_4 }),
    (&["claude-opus-4-5"], Profile { keeps_reasoning: true, ..CLAUDE_4_5 }),
    (&["claude-sonnet-4-5", "claude-haiku-4-5"], CLAUDE_4_5),
    (&["claude-opus-4-6", "claude-sonnet-4-6"], CLAUDE_4_6),
    (&["claude-opus-4-7"], Profile { preamble: 5, ..CLAUDE_NEXT }),
    (&["claude-opus-4-8", "claude-fable"], Profile { tool_prompt: [290, 410], ..CLAUDE_5 }),
    (&["claude-opus-4-9", "claude-sonnet-4-7", "claude-sonnet-4-8"], CLAUDE_NEXT),
    (&["claude-3", "claude-4", "claude-opus-4", "claude-sonnet-4"], CLAUDE_4),
    (&["claude-2", "claude-v2", "claude-instant"], CLAUDE_4),
    (&["claude-opus-5"], Profile { tool_prompt: [286, 406], ..CLAUDE_5 }),
    (&["claude-sonnet-5"], CLAUDE_5),
    (&["claude"], CLAUDE_NEXT),
    (
        &["gemini-1", "gemini-pro-vision"],
        Profile { image: Rule::Flat, audio_second: 32.0, ..GEMINI_2 },
    ),
    (&["gemini-2.0", "gemini-exp"], GEMINI_2),
    (&["gemini-2.5"], GEMINI_2_5),
    (&["gemini-3-", "gemini-3.1"], GEMINI_3),
    (&["gemini"], Profile { keeps_reasoning: true, ..GEMINI_3 }),
    (&["*gemma"], open(&["gemma"])),
    (&["*smollm2", "*smollm-", "*smollm:"], open(&["smollm"])),
    (
        &[
            "*llama-2",
            "*llama2",
            "*tinyllama",
            "*codellama",
            "*mistral-7b",
            "mistral:",
            "*mixtral",
            "*phi-3",
            "*phi3",
        ],
        open(&["llama2"]),
    ),
    (&["*qwen", "*qwq"], open(&["qwen"])),
    (&["*llama", "*smollm3"], Profile { notation: Notation::IndentedJson, ..open(&["llama3"]) }),
    (&["*deepseek"], open(&["deepseek"])),
];

/// Models that look things up on the server whatever the request says.
const SEARCHING: [&str; 5] = ["*-search", "*deep-research", "sonar", "compound", "*:online"];

/// Tools that the client runs but the provider describes, by the start of their `type`, with the
/// tokens of that description (Anthropic's pricing page; `memory` recorded; OpenAI's assumed).
const BUILT_IN_TOOLS: [(&str, u64); 9] = [
    ("bash_", 325),
    ("text_editor_", 700),
    ("memory_", 1070),
    ("computer_toolset", 4500),
    ("browser_toolset", 6600),
    ("computer", 1250),
    ("local_shell", 400),
    ("shell", 400),
    ("apply_patch", 400),
];

pub(crate) fn built_in_tool(kind: &str) -> Option<u64> {
    BUILT_IN_TOOLS.iter().find(|(start, _)| kind.starts_with(start)).map(|(_, tokens)| *tokens)
}

/// A model as a request names it.
pub(crate) struct Model {
    /// Equal for models that count alike.
    pub row: Option<usize>,
    pub profile: &'static Profile,
    pub searches: bool,
}

impl Model {
    pub(crate) fn named(model: &str) -> Self {
        let name = name::bare(&model.to_ascii_lowercase());
        let name = name.trim_start_matches("ft:");
        let matches = |pattern: &&str| match pattern.strip_prefix('*') {
            Some(anywhere) => name.contains(anywhere),
            None => name.starts_with(pattern),
        };
        let row = PROFILES.iter().position(|(patterns, _)| patterns.iter().any(matches));
        let profile = row.map_or(&UNKNOWN, |row| &PROFILES[row].1);
        Self { row, profile, searches: SEARCHING.iter().any(matches) }
    }
}

impl Profile {
    pub(crate) fn frame_on(&self, wire: Wire) -> &'static str {
        if wire == Wire::Chat { self.chat_frame } else { self.frame }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tally::{Part, Tally};

    #[test]
    fn every_profile_names_a_frame_and_a_tokenizer_that_exist() {
        let mut call = Tally::default();
        call.add_parts(Part::Message, 1);
        for profile in PROFILES.iter().map(|(_, profile)| profile).chain([&UNKNOWN]) {
            assert!(call.tokens(profile.frame) < 20 && call.tokens(profile.chat_frame) < 20);
            assert!(profile.tokenizer.count("one two three") >= 3, "{profile:?}");
        }
    }

    #[test]
    fn a_model_is_known_under_any_host_s_name() {
        for (model, frame, tokenizer) in [
            ("ft:gpt-4o-mini-2024-07-18:acme::x", "gpt-4", Tokenizer::O200k),
            ("GPT-9", "gpt-5", Tokenizer::O200k),
            ("anthropic/claude-sonnet-4.5", "claude", Tokenizer::Claude3),
            ("claude-sonnet-4-20250514", "claude", Tokenizer::Claude3),
            ("us.anthropic.claude-opus-4-7-v1:0", "claude-4.7", Tokenizer::Claude47),
            ("claude-haiku-9", "claude-4.7", Tokenizer::Claude47),
            ("claude-opus-4-9", "claude-4.7", Tokenizer::Claude47),
            ("google/gemini-2.5-pro", "gemini-2.5", Tokenizer::Like(&["gemma"])),
            ("deepseek-r1-distill-qwen-7b", "open", Tokenizer::Like(&["qwen"])),
            ("HuggingFaceTB/SmolLM2-135M-Instruct", "open", Tokenizer::Like(&["smollm"])),
            ("meta-llama/Llama-3.3-70B", "open", Tokenizer::Like(&["llama3"])),
            ("mystery", "open", UNKNOWN.tokenizer),
        ] {
            let profile = Model::named(model).profile;
            assert_eq!((profile.frame, profile.tokenizer), (frame, tokenizer), "{model}");
        }
    }
}
