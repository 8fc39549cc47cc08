//! C++ and Rust names as their programmers wrote them.

use std::{
    borrow::Cow,
    fmt::{self, Write},
};

/// Back-references let a short name stand for an enormous one.
const LIMIT: usize = 8192;

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > LIMIT { Err(fmt::Error) } else { self.0.write_str(text) }
    }
}

pub(crate) fn is_mangled(name: &str) -> bool {
    name.starts_with("_Z") || name.starts_with("_R")
}

/// Any other name, and one that is damaged, comes back as it is.
pub fn demangle(name: &str) -> Cow<'_, str> {
    if !is_mangled(name) {
        return name.into();
    }
    let mut out = Bounded(String::new());
    let written = match rustc_demangle::try_demangle(name) {
        Ok(rust) => write!(out, "{rust:#}").is_ok(),
        Err(_) => cpp_demangle::Symbol::new(name)
            .is_ok_and(|symbol| symbol.structured_demangle(&mut out, &Default::default()).is_ok()),
    };
    if written { out.0.into() } else { name.into() }
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn names_read_as_in_cxxfilt() {
        assert_eq!(demangle("_ZN5shape4areaEi"), "shape::area(int)");
        assert_eq!(demangle("_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
        assert_eq!(demangle("f"), "f");
        assert_eq!(demangle("_Z"), "_Z");
    }
}
