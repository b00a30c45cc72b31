//! Help and the tool reference, generated from the tool declarations.

use serde::Serialize;
use serde_json::Value;

use super::output::OutputFormat;
use crate::tools::framework::output::ToolOutput;
use crate::tools::framework::parameter::{Parameter, build_object_schema};
use crate::tools::{TOOLS, Tool};
use crate::util::json::to_json;

const PROGRAM_NAME: &str = env!("CARGO_PKG_NAME");

pub fn format_general_help() -> String {
    format!(
        "Run projects in Redmine and Lychee Redmine, and keep a Memory Bank beside the code.

Usage:
  {PROGRAM_NAME}                      serve MCP on stdio
  {PROGRAM_NAME} TOOL --name=value    run one tool
  {PROGRAM_NAME} TOOL --json FILE     take its arguments as JSON; - is stdin
  {PROGRAM_NAME} TOOL --help          list its arguments
  {PROGRAM_NAME} tools                describe every tool
  {PROGRAM_NAME} doctor               check the settings and the connection

Tools:
{}
Flags:
  --format json|table|csv   default: a table on a terminal, otherwise JSON
  --all                     every page of a list, as JSON Lines
  --config FILE             a JSON or YAML config file
  --profile NAME            a profile in that file
  --read-only               no tool that writes
  --tools LIST              the toolsets and tools to serve
  --files DIRECTORIES       where an MCP client may upload from and save to
  --docs, -d DIRECTORY      the Memory Bank's directory
  --verbose                 log at DEBUG
  --help, --version

Environment:
  LYCHEE_REDMINE_URL        such as https://redmine.example.com
  LYCHEE_REDMINE_API_KEY    from Redmine's \"My account\" page
  LYCHEE_REDMINE_CA_FILE    a private CA, or a self-signed certificate

Exit: 0 done, 1 the tool failed, 2 usage or settings, 3 a write's outcome is unknown.
",
        TOOLS
            .chunk_by(|tool, next_tool| tool.toolset == next_tool.toolset)
            .map(format_toolset_lines)
            .collect::<String>()
    )
}

/// `tools` are the tools of one toolset.
fn format_toolset_lines(tools: &[Tool]) -> String {
    let names: Vec<&str> = tools.iter().map(|tool| tool.name).collect();
    let lines: Vec<String> = names.chunks(4).map(|line| line.join(" ")).collect();
    format!("  {:<15}{}\n", tools[0].toolset.get_name(), lines.join(&format!("\n{:17}", "")))
}

pub fn format_tool_help(tool: &Tool) -> String {
    let arguments: String = (tool.list_parameters)().iter().map(format_parameter_help).collect();
    format!("{}\n\nUsage: {PROGRAM_NAME} {} --name=value ...\n\n{arguments}", tool.description, tool.name)
}

fn format_parameter_help(parameter: &Parameter) -> String {
    let required = if parameter.is_required { "(required) " } else { "" };
    let flag = format!("--{} <{}>", parameter.name, format_schema_type(&(parameter.build_schema)()));
    let line_break = if flag.len() < 34 { String::new() } else { format!("\n{:36}", "") };
    format!("  {flag:<34}{line_break}{required}{}", parameter.description.trim()).trim_end().to_owned() + "\n"
}

/// Returns a short notation such as `[integer]`, `{find, replace}` or `open|closed`.
fn format_schema_type(schema: &Value) -> String {
    if schema["type"] == "array" {
        return format!("[{}]", format_schema_type(&schema["items"]));
    }
    if let Some(properties) = schema["properties"].as_object()
        && !properties.is_empty()
    {
        return format!("{{{}}}", properties.keys().map(String::as_str).collect::<Vec<_>>().join(", "));
    }
    match schema["enum"].as_array() {
        Some(values) => values.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("|"),
        None => schema["type"].as_str().unwrap_or_default().to_owned(),
    }
}

#[derive(Serialize)]
struct ToolCatalog {
    data: Vec<ToolCatalogRow>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ToolCatalogRow {
    name: &'static str,
    toolset: &'static str,
    writes: bool,
    description: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    input_schema: Option<Value>,
}

/// Returns the output of the `tools` command. Only the JSON formats include the schemas.
pub fn build_tool_catalog(tools: &[&Tool], format: OutputFormat) -> ToolOutput {
    let rows = tools.iter().map(|tool| ToolCatalogRow {
        name: tool.name,
        toolset: tool.toolset.get_name(),
        writes: tool.effect.is_write(),
        description: tool.description,
        input_schema: match format {
            OutputFormat::Json | OutputFormat::JsonLines => {
                Some(build_object_schema(&(tool.list_parameters)()))
            }
            OutputFormat::Table | OutputFormat::Csv => None,
        },
    });
    ToolOutput::Record(to_json(ToolCatalog { data: rows.collect() })).into_table("data")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::framework::snapshots::assert_snapshot_matches;

    fn render_reference_page() -> String {
        let mut page = "# Tools\n\nGenerated from the tools' declarations by `make docs`. \
                        [Conventions](conventions.md) covers names, dates, filters, paging and errors.\n"
            .to_owned();
        for (index, tool) in TOOLS.iter().enumerate() {
            if index == 0 || TOOLS[index - 1].toolset != tool.toolset {
                let opt_in =
                    if tool.toolset.is_opt_in() { "\nServed only when named in `--tools`.\n" } else { "" };
                page += &format!("\n## {}\n{opt_in}", tool.toolset.get_name());
            }
            let effect = if tool.effect.is_write() { " (writes)" } else { "" };
            page += &format!(
                "\n### `{}`{effect}\n\n{}\n\n| Argument | Type | Notes |\n|---|---|---|\n",
                tool.name, tool.description
            );
            page.extend((tool.list_parameters)().iter().map(render_parameter_row));
        }
        page
    }

    fn render_parameter_row(parameter: &Parameter) -> String {
        let type_name = format_schema_type(&(parameter.build_schema)()).replace('|', ", ");
        let notes = match parameter.description.trim() {
            "" if parameter.is_required => "Required".to_owned(),
            description if parameter.is_required => format!("Required. {description}"),
            description => description.to_owned(),
        };
        format!("| `{}` | {type_name} | {notes} |\n", parameter.name)
    }

    #[test]
    fn render_reference_page_matches_snapshots() {
        assert_snapshot_matches("docs/tools.md", &render_reference_page());
    }
}
