//! `trapbox cpus`.

use clap::Args;
use serde::Serialize;
use trapbox_isa::{Cpu, profiles};
use trapbox_machine::Arch;

use super::output::{Format, OutputOptions, Stream};
use crate::{Error, report::json};

const WIDTH: usize = 100;

#[derive(Args)]
pub(super) struct Cpus {
    /// List one architecture, with every extension that --cpu can add
    #[arg(long)]
    arch: Option<Arch>,
    /// Show what this CPU comes to, instead of the profiles
    #[arg(long, value_name = "NAME[,+EXT,-EXT]", requires = "arch")]
    cpu: Option<String>,
    #[command(flatten)]
    output: OutputOptions,
}

#[derive(Serialize)]
struct Listed {
    arch: &'static str,
    name: String,
    default: bool,
    description: &'static str,
    extensions: Vec<&'static str>,
    /// The part of `extensions` that trapbox can't run, and doesn't advertise.
    not_emulated: Vec<&'static str>,
}

impl Listed {
    fn of(cpu: &Cpu) -> Self {
        Self {
            arch: cpu.arch().name(),
            name: cpu.name().to_owned(),
            default: *cpu == Cpu::default_for(cpu.arch()),
            description: cpu.description(),
            extensions: cpu.extensions().collect(),
            not_emulated: cpu.extensions().filter(|name| !cpu.advertises(name)).collect(),
        }
    }

    fn text(&self, heading: &str) -> String {
        let runs: Vec<_> = self.extensions.iter().copied().filter(|name| !self.not_emulated.contains(name)).collect();
        format!("  {heading}\n{}{}", wrapped("runs:", &runs), wrapped("not emulated:", &self.not_emulated))
    }
}

fn wrapped(label: &str, words: &[&str]) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH => *line += &format!(" {word}"),
            last => {
                let label = if last.is_none() { label } else { "" };
                lines.push(format!("    {label:14}{word}"));
            }
        }
    }
    lines.into_iter().map(|line| line + "\n").collect()
}

impl Cpus {
    pub fn execute(self) -> Result<u8, Error> {
        self.output.check(&[])?;
        let arches = self.arch.map_or(Arch::ALL.to_vec(), |arch| vec![arch]);
        let cpus: Vec<Listed> = match &self.cpu {
            Some(text) => vec![Listed::of(&Cpu::parse(arches[0], text).map_err(Error::invalid)?)],
            None => arches.into_iter().flat_map(profiles).map(|cpu| Listed::of(&cpu)).collect(),
        };
        self.output.write(Stream::Stdout, |_| match self.output.format {
            Format::Json => json(&serde_json::json!({ "schema": 1, "cpus": cpus })),
            Format::Text | Format::Snapshot => self.text(&cpus),
        })?;
        Ok(0)
    }

    fn text(&self, cpus: &[Listed]) -> String {
        let mut text = String::new();
        for of_arch in cpus.chunk_by(|a, b| a.arch == b.arch) {
            text += &format!("{}\n", of_arch[0].arch);
            for cpu in of_arch {
                text += &cpu.text(&format!(
                    "{}{}: {}",
                    cpu.name,
                    if cpu.default { " (default)" } else { "" },
                    cpu.description
                ));
            }
        }
        if let (Some(arch), None) = (self.arch, &self.cpu) {
            text += &Listed::of(&Cpu::default_for(arch).with_everything()).text("for +EXT and -EXT");
        }
        text
    }
}
