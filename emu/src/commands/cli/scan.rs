//! `trapbox scan`.

use std::path::PathBuf;

use clap::Args;
use trapbox_scan::AllowList;

use super::output::{Format, OutputOptions, Stream};
use crate::{Error, tools::scan};

const LARGEST_ALLOW_FILE: u64 = 8 << 20;

#[derive(Args)]
pub(super) struct Scan {
    /// CPU profile, or a RISC-V ISA string [default: that of each file's architecture]
    #[arg(long, value_name = "NAME[,+EXT,-EXT]")]
    cpu: Option<String>,
    /// Accept EXTENSION, FUNCTION or FUNCTION@EXTENSION; `*` matches any text
    #[arg(long, value_name = "PATTERN")]
    allow: Vec<String>,
    /// Read such patterns from a file, one a line
    #[arg(long, value_name = "FILE")]
    allow_file: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputOptions,
    /// Executables, libraries, objects or archives
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

impl Scan {
    pub fn execute(self) -> Result<u8, Error> {
        self.output.check(&[])?.spare(self.files.iter().chain(&self.allow_file))?;
        let mut allow = AllowList::default();
        self.allow.iter().for_each(|pattern| allow.add_lines(pattern));
        for path in &self.allow_file {
            let text =
                trapbox_loader::read_whole(path, LARGEST_ALLOW_FILE).map_err(|error| Error::reading(path, &error))?;
            allow.add_lines(&String::from_utf8_lossy(&text));
        }
        let mut found = trapbox_scan::Scan::default();
        for path in &self.files {
            found.add_file(path, self.cpu.as_deref(), &allow)?;
        }
        self.output.write(Stream::Stdout, |style| match self.output.format {
            Format::Text => scan::text(&found, style),
            Format::Json => scan::json(&found),
            Format::Snapshot => scan::snapshot(&found),
        })?;
        Ok(found.has_findings().into())
    }
}
