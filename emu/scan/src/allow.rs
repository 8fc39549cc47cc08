//! What the user has looked at and accepts.

/// Entries of the form `EXTENSION`, `FUNCTION` or `FUNCTION@EXTENSION`, where `*` matches any text.
#[derive(Default)]
pub struct AllowList(Vec<String>);

impl AllowList {
    /// One entry a line; `#` starts a comment.
    pub fn add_lines(&mut self, text: &str) {
        let entries = text.lines().filter_map(|line| line.split('#').next()).map(str::trim);
        self.0.extend(entries.filter(|entry| !entry.is_empty()).map(str::to_owned));
    }

    pub(super) fn covers(&self, names: &[Option<&str>], extension: &str) -> bool {
        let is_named = |pattern| names.iter().flatten().any(|name| matches(pattern, name));
        self.0.iter().any(|entry| match entry.rsplit_once('@') {
            Some((function, wanted)) => is_named(function) && matches(wanted, extension),
            None => is_named(entry) || matches(entry, extension),
        })
    }
}

pub(super) fn matches(pattern: &str, text: &str) -> bool {
    let Some((first, others)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
    let inner = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn stars_match_any_text() {
        assert!(matches("*_avx2", "sum_avx2") && matches("a*b*c", "a-b-c") && matches("*", ""));
        assert!(!matches("ab*ba", "aba") && !matches("sum", "sum_avx2") && !matches("a*c*b", "abc-"));
    }
}
