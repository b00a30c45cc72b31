//! The command line: serving MCP, or running one tool.

mod argv;
mod doctor;
mod help;
mod output;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use log::LevelFilter;

use self::argv::{CliCommand, Invocation};
use self::output::{
    OutputFormat, render_output, render_terminal_text, render_warnings, sanitize_terminal_text,
};
use crate::config::Settings;
use crate::mcp;
use crate::tools::framework::output::ToolOutput;
use crate::tools::{Tool, ToolDispatcher};
use crate::util::call_context::{CallContext, Interface};
use crate::util::error::{Error, ErrorCategory, Result, build_usage_error};
use crate::util::logging;
use crate::util::secret::{mask_probable_tokens, mask_secrets};
use crate::util::text::normalize_key;

const ERASE_LINE: &str = "\r\x1b[K";

pub fn run_cli() -> ExitCode {
    let mut call = CallContext::new(Interface::CommandLine);
    let Err(error) = run_command(&mut call) else { return ExitCode::SUCCESS };
    write_stderr(&render_error(&error, &call));
    ExitCode::from(get_exit_code(&error))
}

fn run_command(call: &mut CallContext) -> Result<()> {
    let invocation = Invocation::parse_argv(read_argv()?).map_err(mask_probable_tokens_in_error)?;
    if invocation.is_flag_set("help") {
        return write_stdout(&match invocation.command {
            CliCommand::RunTool(tool) => help::format_tool_help(tool),
            _ => help::format_general_help(),
        });
    }
    if invocation.is_flag_set("version") {
        return write_stdout(&format!("{} {}\n", env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")));
    }
    let format = select_output_format(&invocation)?;
    call.interface = match invocation.command {
        CliCommand::Serve => Interface::Mcp,
        _ if invocation.is_flag_set("all") => Interface::CommandLineAllPages,
        _ => Interface::CommandLine,
    };
    let mut settings =
        Settings::load_from_sources(&invocation.flags).map_err(mask_probable_tokens_in_error)?;
    if matches!(invocation.command, CliCommand::Doctor) {
        // Retries would only delay the diagnosis.
        settings.max_retries = 0;
    }
    logging::initialize_logger(select_log_level(&invocation, &settings), call.interface);
    let dispatcher = ToolDispatcher::new(&settings, call.interface)?;

    match invocation.command {
        CliCommand::Serve => serve_mcp(&dispatcher, &invocation),
        CliCommand::ListTools => {
            write_stdout(&render_output(help::build_tool_catalog(&dispatcher.enabled_tools, format), format))
        }
        CliCommand::Doctor => {
            let report = doctor::run_diagnostics(&dispatcher, call);
            write_stdout(&render_output(report.to_output(), format))?;
            report.require_no_failures()
        }
        CliCommand::RunTool(tool) => run_tool(&dispatcher, tool, &invocation, format, call),
    }
}

fn read_argv() -> Result<Vec<String>> {
    let argv: Result<Vec<String>, OsString> =
        std::env::args_os().skip(1).map(OsString::into_string).collect();
    argv.map_err(|_| build_usage_error("The command line is not valid UTF-8."))
}

fn select_output_format(invocation: &Invocation) -> Result<OutputFormat> {
    Ok(match invocation.parse_output_format()? {
        None | Some(OutputFormat::Json) if invocation.is_flag_set("all") => OutputFormat::JsonLines,
        Some(format) => format,
        None if io::stdout().is_terminal() => OutputFormat::Table,
        None => OutputFormat::Json,
    })
}

fn select_log_level(invocation: &Invocation, settings: &Settings) -> LevelFilter {
    if invocation.is_flag_set("verbose") {
        return LevelFilter::Debug;
    }
    settings.log_level.unwrap_or(match invocation.command {
        CliCommand::Serve => LevelFilter::Info,
        _ => LevelFilter::Warn,
    })
}

fn serve_mcp(dispatcher: &ToolDispatcher, invocation: &Invocation) -> Result<()> {
    if let Some(flag) = ["json", "format", "all"].iter().find(|flag| invocation.flags.contains_key(*flag)) {
        return Err(build_usage_error(format!("--{flag} needs a tool to run.")));
    }
    log::info!(tools = dispatcher.enabled_tools.len(); "Serving MCP on stdio");
    ignore_broken_pipe(mcp::serve_stdio(dispatcher))
}

fn run_tool(
    dispatcher: &ToolDispatcher,
    tool: &Tool,
    invocation: &Invocation,
    format: OutputFormat,
    call: &mut CallContext,
) -> Result<()> {
    let shows_progress = io::stderr().is_terminal();
    if shows_progress {
        call.progress_reporter = Some(Box::new(print_progress));
    }
    let arguments = invocation.load_tool_arguments()?;
    // CSV cannot indicate that there is a next page.
    if format == OutputFormat::Csv && !arguments.keys().any(|name| normalize_key(name) == "limit") {
        call.interface = Interface::CommandLineAllPages;
    }
    let result = dispatcher.run_tool(dispatcher.find_tool(tool.name)?, &arguments, call);
    if shows_progress {
        write_stderr(ERASE_LINE);
    }
    let output = result?;
    if let Some(warnings) = render_warnings(&output, format) {
        write_stderr(&warnings);
    }
    write_stdout(&render_output(output, format))
}

fn print_progress(completed_steps: usize, total_steps: usize, activity: &str) {
    write_stderr(&format!("{ERASE_LINE}{activity}: {completed_steps}/{total_steps}"));
}

fn render_error(error: &Error, call: &CallContext) -> String {
    let output = ToolOutput::from_error(error, call);
    if !io::stderr().is_terminal() {
        return render_output(output, OutputFormat::Json);
    }
    let details = output.into_json().get("details").map(render_terminal_text).unwrap_or_default();
    format!("error: {}\n{details}", sanitize_terminal_text(&mask_secrets(&error.message)))
}

fn get_exit_code(error: &Error) -> u8 {
    if error.is_outcome_unknown() {
        3
    } else if error.category == ErrorCategory::Usage {
        2
    } else {
        1
    }
}

/// For an error that occurs before the credentials are registered for masking.
fn mask_probable_tokens_in_error(error: Error) -> Error {
    let message = mask_probable_tokens(&error.message);
    error.with_message(message)
}

fn write_stdout(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    ignore_broken_pipe(stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()))
}

fn write_stderr(text: &str) {
    // A failure to write to stderr cannot be reported.
    let _ = io::stderr().write_all(text.as_bytes());
}

/// A reader such as `head` may close the pipe early, which is not an error.
fn ignore_broken_pipe(result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(ErrorCategory::Internal.build_error(format!("Input or output failed: {error}.")))
        }
        _ => Ok(()),
    }
}
