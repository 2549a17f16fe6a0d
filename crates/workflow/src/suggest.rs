//! "Did you mean …?"

/// What other tools call our keys.
const SYNONYMS: [(&str, &[&str]); 10] = [
    ("jobs", &["steps", "tasks", "nodes"]),
    ("run", &["command", "cmd", "script", "shell"]),
    ("needs", &["depends_on", "depends", "dependencies", "requires"]),
    ("if", &["when", "condition"]),
    ("each", &["for_each", "foreach", "matrix"]),
    ("with", &["inputs", "input", "params"]),
    ("result", &["output", "outputs", "schema"]),
    ("env", &["environment"]),
    ("workdir", &["cwd", "dir", "working-directory", "working_dir"]),
    ("retries", &["retry"]),
];

/// A longer list is neither printed nor searched for free.
const SHORT_LIST: usize = 64;
const LONGEST_PRINTED_LIST: usize = 12;
const LONGEST_NAME: usize = 100;

/// Finds near misses. Thousands of wrong names among thousands of jobs would take quadratic time,
/// so long lists are searched only until an allowance is spent.
pub(crate) struct Speller {
    comparisons_left: usize,
}

impl Default for Speller {
    fn default() -> Self {
        Self { comparisons_left: 100_000 }
    }
}

impl Speller {
    /// The known name that `name` is most likely a misspelling of.
    pub(crate) fn nearest<'k>(
        &mut self,
        name: &str,
        known: impl Iterator<Item = &'k str>,
    ) -> Option<&'k str> {
        if name.len() > LONGEST_NAME {
            return None;
        }
        let (letters, name) = (letters_of(name), String::from_iter(folded(name)));
        let tolerance = (name.chars().count() / 3).max(1);
        // Each letter that only one of two names has takes an edit, and most names differ in many.
        let may_be_near = |other: u128| {
            (letters & !other).count_ones().max((other & !letters).count_ones()) as usize
                <= tolerance
        };
        let allowed = known.take(SHORT_LIST + self.comparisons_left);
        let mut compared = 0_usize;
        let nearest = allowed
            .inspect(|_| compared += 1)
            .filter(|known| known.len() <= LONGEST_NAME && may_be_near(letters_of(known)))
            .map(|known| (strsim::osa_distance(&name, &String::from_iter(folded(known))), known))
            .filter(|(distance, _)| *distance <= tolerance && *distance < name.chars().count())
            .min_by_key(|(distance, _)| *distance);
        self.comparisons_left -= compared.saturating_sub(SHORT_LIST);
        nearest.map(|(_, known)| known)
    }

    /// The fix for an unknown name: its nearest, else the choices if they are few, else `otherwise`.
    pub(crate) fn advice<'k>(
        &mut self,
        name: &str,
        mut known: impl Iterator<Item = &'k str>,
        otherwise: &str,
    ) -> String {
        let first: Vec<_> = known.by_ref().take(LONGEST_PRINTED_LIST + 1).collect();
        match (self.nearest(name, first.iter().copied().chain(known)), first.len()) {
            (Some(nearest), _) => format!("did you mean `{nearest}`?"),
            (None, 1..=LONGEST_PRINTED_LIST) => format!("use {}, or {otherwise}", either(&first)),
            (None, _) => otherwise.to_owned(),
        }
    }
}

fn folded(name: &str) -> impl Iterator<Item = char> {
    name.chars().flat_map(char::to_lowercase).map(|c| if c == '-' { '_' } else { c })
}

/// A bit for each letter. Those outside ASCII share bits, which only lets more names be compared.
fn letters_of(name: &str) -> u128 {
    folded(name).fold(0, |letters, c| letters | 1 << (u32::from(c) % u128::BITS))
}

pub(crate) fn synonym(name: &str, known: &[&str]) -> Option<&'static str> {
    let mut ours = SYNONYMS.iter().filter(|(_, theirs)| theirs.contains(&name));
    ours.find(|(key, _)| known.contains(key)).map(|(key, _)| *key)
}

/// "`a`, `b` or `c`"
pub(crate) fn either(names: &[&str]) -> String {
    match names {
        [] => String::new(),
        [only] => format!("`{only}`"),
        [most @ .., last] => format!("`{}` or `{last}`", most.join("`, `")),
    }
}
