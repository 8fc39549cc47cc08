//! What to call, and with what.

use std::path::PathBuf;

use clap::Args;
use trapbox_machine::Arch;

use crate::{
    Arg, Prot, Returns,
    ground::names,
    tools::call::{Named, Request},
};

#[derive(Args)]
pub(crate) struct CallInputs {
    /// Objects, archives and shared libraries, or one executable
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The function to call
    #[arg(long, value_name = "NAME", help_heading = "What to call")]
    symbol: Option<String>,
    /// Bytes in memory order; {NAME} stands for the address of a stub or symbol
    #[arg(long, value_name = "BYTES", help_heading = "What to call")]
    hex: Option<String>,
    /// Instructions as a listing prints them
    #[arg(long, value_name = "WORDS", help_heading = "What to call")]
    words: Option<String>,
    /// A file of bare machine code
    #[arg(long, value_name = "FILE", help_heading = "What to call")]
    raw: Option<PathBuf>,
    /// What raw code is for: riscv64, aarch64, arm or x86_64
    #[arg(long, help_heading = "What to call")]
    arch: Option<Arch>,
    /// The raw code is Thumb
    #[arg(long, help_heading = "What to call")]
    thumb: bool,

    /// An argument: 42, -1, 0x2a, u32:7, i64:7, f32:1.5, f64:1.5, str:text, hex:00ff, buf:16, {NAME}, or `...`
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true, value_parser = str::parse::<Arg>)]
    #[arg(help_heading = "Arguments and results")]
    arg: Vec<Arg>,
    /// i8, u8, i16, u16, i32, u32, i64, u64, f32, f64 or void [default: a signed word]
    #[arg(long, value_name = "TYPE", help_heading = "Arguments and results")]
    returns: Option<Returns>,
    /// A function that records its arguments and returns VALUE, or 0. NAME may declare them: log(str,i32,f64)
    #[arg(long, value_name = "NAME[=VALUE]", help_heading = "Arguments and results")]
    stub: Vec<Named>,
    /// What a register holds at the function's first instruction
    #[arg(long, value_name = "NAME=VALUE", help_heading = "Arguments and results")]
    register: Vec<Named>,

    /// Where the raw code, or the linked image, starts
    #[arg(long, value_name = "ADDRESS", value_parser = names::count, help_heading = "Placement")]
    at: Option<u64>,
    /// Protection of the raw code's pages: rx, rw or rwx [default: rx]
    #[arg(long, help_heading = "Placement")]
    prot: Option<Prot>,
    /// Put the objects' sections of this name elsewhere; .text also stands for .text.*
    #[arg(long, value_name = "NAME=ADDRESS", help_heading = "Placement")]
    section: Vec<Named>,
}

impl CallInputs {
    pub fn host_paths(&self) -> impl Iterator<Item = &std::path::Path> {
        self.files.iter().chain(&self.raw).map(PathBuf::as_path)
    }

    pub fn request(self) -> Request {
        let Self { files, symbol, arch, hex, words, raw, thumb, at, prot, .. } = self;
        let (args, returns) = (self.arg, self.returns.unwrap_or_default());
        let (stubs, sections, registers) = (self.stub, self.section, self.register);
        Request { files, symbol, arch, hex, words, raw, thumb, at, prot, args, returns, stubs, sections, registers }
    }
}
