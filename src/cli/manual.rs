//! `bib completions` and `bib man`, both made from the definition of the command line.

use clap::CommandFactory;
use clap_complete::Shell;
use clap_complete::aot::Generator;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::args::Cli;
use crate::error::Result;
use crate::ui;

const EXIT_CODES: [(&str, &str); 4] = [
    ("0", "bib did its job, even if an attempt failed."),
    ("1", "bib could not do its job."),
    ("2", "Wrong usage."),
    ("3", "With --exit-status: no pull request was opened or updated."),
];

fn built() -> clap::Command {
    let mut command = Cli::command().bin_name("bib");
    command.build();
    command
}

pub fn completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    shell.try_generate(&built(), &mut script)?;
    ui::print(String::from_utf8_lossy(&script).trim_end())
}

/// One page for all: the library's own would refer to a page for each command.
pub fn man() -> Result<()> {
    let (man, mut page) = (Man::new(Cli::command()), Vec::new());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    commands().to_writer(&mut page)?;
    man.render_options_section(&mut page)?;

    let mut codes = Roff::new();
    codes.control("SH", ["EXIT STATUS"]);
    for (code, meaning) in EXIT_CODES {
        codes.control("TP", []).text([bold(code)]).text([roman(meaning)]);
    }
    codes.to_writer(&mut page)?;
    ui::print(String::from_utf8_lossy(&page).trim_end())
}

fn commands() -> Roff {
    let words = |text: Option<&clap::builder::StyledStr>| text.map(ToString::to_string).unwrap_or_default();
    let mut roff = Roff::new();
    roff.control("SH", ["COMMANDS"]);
    for command in built().get_subcommands_mut().filter(|command| command.get_name() != "help") {
        let usage = command.render_usage().to_string().replace("Usage: ", "");
        roff.control("TP", []).text([bold(usage)]).text([roman(words(command.get_about()))]).control("RS", []);
        for own in command.get_arguments().filter(|it| !it.is_global_set() && it.get_id() != "help") {
            if let Some(name) = own.get_long() {
                roff.control("TP", []).text([bold(format!("--{name}"))]).text([roman(words(own.get_help()))]);
            }
        }
        if let Some(examples) = command.get_after_help() {
            roff.control("PP", []).control("nf", []).text([roman(examples.to_string())]).control("fi", []);
        }
        roff.control("RE", []);
    }
    roff
}
