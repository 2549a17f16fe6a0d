//! The many spellings of a model's name. Names here are in lower case.

/// The maker's own name for a model: `us.anthropic.claude-x` and `anthropic/claude-x` are
/// `claude-x`. Other hosts write Claude's versions with a dot, and Anthropic with a dash.
pub(crate) fn bare(model: &str) -> String {
    let name = model.rsplit('/').next().unwrap_or(model);
    match name.find("claude-") {
        Some(start) => name[start..].replace('.', "-"),
        None => name.to_owned(),
    }
}

/// The name, then the name without each suffix that picks a release or route of the same model.
pub(crate) fn less_specific(model: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(model), |name| without_suffix(name)).take(8)
}

fn without_suffix(name: &str) -> Option<&str> {
    /// `#` stands for a digit.
    const RELEASES: [&str; 8] =
        ["-####-##-##", "-########", "-##-##", "-0###", "-00#", "-v#", "-latest", "-preview"];

    if let Some(variant) = name.rfind([':', '@', '[']) {
        return Some(&name[..variant]);
    }
    RELEASES.iter().find_map(|pattern| {
        let (stem, suffix) = name.split_at_checked(name.len().checked_sub(pattern.len())?)?;
        let fits = |(want, got): (u8, u8)| want == got || want == b'#' && got.is_ascii_digit();
        pattern.bytes().zip(suffix.bytes()).all(fits).then_some(stem)
    })
}
