/// Whether text may have colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    Plain,
    Colour,
}

impl Style {
    pub const ERROR: &str = "1;31";
    pub const GOOD: &str = "1;32";
    pub const HELP: &str = "1;36";
    pub const STRONG: &str = "1";
    pub const FAINT: &str = "2";
    pub const REMOVED: &str = "31";
    pub const ADDED: &str = "32";

    pub fn paint(self, code: &str, text: &str) -> String {
        if self == Self::Colour && !text.is_empty() { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_owned() }
    }
}
