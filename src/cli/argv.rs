//! Parses the command line. It needs no settings, so `--help` always works.

use std::fs::File;
use std::io::{self, Read};
use std::iter::Peekable;

use serde_json::{Map, Value};

use super::output::OutputFormat;
use crate::config::{KEYS, SettingFlags};
use crate::tools::framework::parameter::{Parameter, find_parameter};
use crate::tools::{TOOLS, Tool};
use crate::util::error::{Result, build_usage_error};
use crate::util::text::{format_unknown_name_error, normalize_key, parse_boolean, split_list, strip_bom};

const MAX_JSON_BYTES: u64 = 16 << 20;
/// The global flags that do not correspond to a setting.
const COMMAND_FLAGS: [&str; 9] =
    ["config", "profile", "json", "format", "all", "help", "version", "verbose", "language"];
const BOOLEAN_FLAGS: [&str; 5] = ["help", "version", "all", "read-only", "verbose"];
/// Repeated values of these flags are joined with commas.
const LIST_FLAGS: [&str; 2] = ["files", "tools"];

#[derive(Clone, Copy, Default)]
pub enum CliCommand {
    #[default]
    Serve,
    ListTools,
    Doctor,
    RunTool(&'static Tool),
}

#[derive(Default)]
pub struct Invocation {
    pub command: CliCommand,
    /// The global flags. A boolean flag without a value is stored as "true".
    pub flags: SettingFlags,
    tool_arguments: Map<String, Value>,
}

impl Invocation {
    pub fn parse_argv(argv: Vec<String>) -> Result<Self> {
        let mut parser = ArgvParser {
            tokens: argv.into_iter().peekable(),
            invocation: Self::default(),
            parameters: Vec::new(),
        };
        parser.parse_tokens()?;
        Ok(parser.invocation)
    }

    pub fn is_flag_set(&self, flag: &str) -> bool {
        self.flags.get(flag).is_some_and(|value| parse_boolean(value) != Some(false))
    }

    pub fn parse_output_format(&self) -> Result<Option<OutputFormat>> {
        let Some(name) = self.flags.get("format") else { return Ok(None) };
        match normalize_key(name).as_str() {
            "json" => Ok(Some(OutputFormat::Json)),
            "table" => Ok(Some(OutputFormat::Table)),
            "csv" => Ok(Some(OutputFormat::Csv)),
            _ => Err(build_usage_error(format!("--format must be json, table or csv, but is {name:?}."))),
        }
    }

    /// Returns the arguments from `--json`, overridden by those from flags.
    pub fn load_tool_arguments(&self) -> Result<Map<String, Value>> {
        let Some(source) = self.flags.get("json") else { return Ok(self.tool_arguments.clone()) };
        let mut arguments = read_json_object(source).map_err(|error| {
            build_usage_error(format!("--json {source} must be a UTF-8 file with one JSON object: {error}."))
        })?;
        arguments.extend(self.tool_arguments.clone());
        Ok(arguments)
    }
}

/// `source` is a path, or "-" for stdin.
fn read_json_object(source: &str) -> io::Result<Map<String, Value>> {
    let input: Box<dyn Read> = match source {
        "-" => Box::new(io::stdin()),
        path => Box::new(File::open(path)?),
    };
    let text = io::read_to_string(input.take(MAX_JSON_BYTES + 1))?;
    if text.len() as u64 > MAX_JSON_BYTES {
        return Err(io::Error::other(format!("it exceeds the limit of {} MiB", MAX_JSON_BYTES >> 20)));
    }
    Ok(serde_json::from_str(strip_bom(&text))?)
}

struct ArgvParser {
    tokens: Peekable<std::vec::IntoIter<String>>,
    invocation: Invocation,
    /// The parameters of the tool. Empty until its name has been parsed.
    parameters: Vec<Parameter>,
}

impl ArgvParser {
    fn parse_tokens(&mut self) -> Result<()> {
        while let Some(token) = self.tokens.next() {
            match expand_short_flag(&token).strip_prefix("--") {
                Some(flag) => self.parse_flag(flag)?,
                None if matches!(self.invocation.command, CliCommand::Serve) => self.parse_command(&token)?,
                None => self.parse_positional_argument(token)?,
            }
        }
        // Every command accepts `--language`, for compatibility with memory-bank-mcp-server. Only some tools use it.
        if let Some(language) = self.invocation.flags.get("language")
            && find_parameter(&self.parameters, "language").is_ok()
        {
            self.invocation.tool_arguments.insert("language".into(), language.as_str().into());
        }
        Ok(())
    }

    fn parse_command(&mut self, name: &str) -> Result<()> {
        match name {
            "tools" => self.invocation.command = CliCommand::ListTools,
            "doctor" => self.invocation.command = CliCommand::Doctor,
            "help" => {
                self.invocation.flags.insert("help", "true".into());
            }
            _ => {
                let Some(tool) = TOOLS.iter().find(|tool| normalize_key(tool.name) == normalize_key(name))
                else {
                    let commands = TOOLS.iter().map(|tool| tool.name).chain(["tools", "doctor"]);
                    return Err(build_usage_error(format_unknown_name_error("command", name, commands)));
                };
                self.invocation.command = CliCommand::RunTool(tool);
                self.parameters = (tool.list_parameters)();
            }
        }
        Ok(())
    }

    /// Only the first parameter of a tool may be positional, as in `get_issue 42`.
    fn parse_positional_argument(&mut self, value: String) -> Result<()> {
        match self.parameters.first() {
            Some(parameter) if !self.invocation.tool_arguments.contains_key(parameter.name) => {
                self.invocation.tool_arguments.insert(parameter.name.into(), value.into());
                Ok(())
            }
            _ => Err(build_usage_error(format!("Unexpected \"{value}\". Give arguments as --name=value."))),
        }
    }

    /// `flag` is `name` or `name=value`.
    fn parse_flag(&mut self, flag: &str) -> Result<()> {
        let (name, inline_value) = match flag.split_once('=') {
            Some((name, value)) => (name, Some(value.to_owned())),
            None => (flag, None),
        };
        let has_tool = !self.parameters.is_empty();
        match iter_global_flags().find(|global_flag| normalize_key(global_flag) == normalize_key(name)) {
            // After a tool name, `--version` is an argument of that tool.
            Some("version") | None if has_tool => self.parse_tool_flag(name, inline_value),
            Some(global_flag) => self.parse_global_flag(global_flag, inline_value),
            None => Err(build_usage_error(format_unknown_name_error("flag", name, iter_global_flags()))),
        }
    }

    fn parse_global_flag(&mut self, flag: &'static str, inline_value: Option<String>) -> Result<()> {
        let value = match inline_value {
            Some(value) => value,
            None if BOOLEAN_FLAGS.contains(&flag) => "true".to_owned(),
            None => self.take_flag_value(flag)?,
        };
        reject_blank_flag(flag, &value)?;
        if LIST_FLAGS.contains(&flag) {
            *self.invocation.flags.entry(flag).or_default() += &format!(",{value}");
        } else {
            self.invocation.flags.insert(flag, value);
        }
        Ok(())
    }

    /// The flag of an array parameter may be repeated, with one item each time.
    fn parse_tool_flag(&mut self, flag: &str, inline_value: Option<String>) -> Result<()> {
        let Parameter { name, build_schema, .. } = *find_parameter(&self.parameters, flag)?;
        let json_type = build_schema()["type"].take();
        let value = Value::String(match inline_value {
            Some(value) => value,
            None if json_type == "boolean" => {
                self.tokens.next_if(|token| parse_boolean(token).is_some()).unwrap_or("true".into())
            }
            None => self.take_flag_value(flag)?,
        });
        match self.invocation.tool_arguments.get_mut(name) {
            None => {
                self.invocation.tool_arguments.insert(name.to_owned(), value);
            }
            Some(Value::Array(items)) => items.push(value),
            Some(first_item) if json_type == "array" => *first_item = vec![first_item.take(), value].into(),
            Some(_) => {
                return Err(build_usage_error(format!(
                    "--{name} is given twice. Separate several values with commas."
                )));
            }
        }
        Ok(())
    }

    fn take_flag_value(&mut self, flag: &str) -> Result<String> {
        self.tokens.next_if(|token| !token.starts_with("--")).ok_or_else(|| {
            build_usage_error(format!(
                "--{flag} needs a value. Write --{flag}=VALUE if it starts with dashes."
            ))
        })
    }
}

fn expand_short_flag(token: &str) -> &str {
    match token {
        "-h" => "--help",
        "-d" => "--docs",
        "-V" => "--version",
        _ => token,
    }
}

fn iter_global_flags() -> impl Iterator<Item = &'static str> {
    let setting_flags = KEYS.iter().map(|key| key.flag).filter(|flag| !flag.is_empty());
    COMMAND_FLAGS.into_iter().chain(setting_flags)
}

/// A blank value usually comes from an unset shell variable. `--docs ""` would select the working
/// directory, and `--tools ""` every default tool.
fn reject_blank_flag(flag: &str, value: &str) -> Result<()> {
    // Only a tool uses `--language`, and validates it as its own argument.
    if flag == "language" || split_list(value).next().is_some() {
        return Ok(());
    }
    Err(build_usage_error(format!("--{flag} has the blank value {value:?}. Give a value, or omit the flag.")))
}
