//! Resources. Each exposes a tool's output under a URI, and is listed only if that tool is enabled.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Map, Value, json};

use super::frames::{INTERNAL_ERROR, INVALID_PARAMS, JsonRpcError, RESOURCE_NOT_FOUND};
use super::protocol_version::{ProtocolVersion, STATELESS_VERSION};
use crate::tools::ToolDispatcher;
use crate::util::call_context::CallContext;
use crate::util::error::{ErrorCategory, Result};
use crate::util::text::truncate_with_ellipsis;

const MIME_TYPE: &str = "application/json";
const PATH_ENCODE_SET: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
const DOCUMENTS_PER_PAGE: usize = 100;

struct Resource {
    name: &'static str,
    /// Each `{variable}` is passed to the tool as the argument of that name.
    uri_template: &'static str,
    tool_name: &'static str,
    description: &'static str,
}

const RESOURCES: &[Resource] = &[
    Resource {
        name: "projects",
        uri_template: "redmine://projects",
        tool_name: "get_projects",
        description: "The active projects",
    },
    Resource {
        name: "project",
        uri_template: "redmine://projects/{project}",
        tool_name: "get_project",
        description: "A project, with what its issues can hold",
    },
    Resource {
        name: "schedule",
        uri_template: "redmine://projects/{project}/schedule",
        tool_name: "get_schedule",
        description: "A project's progress, forecast and critical path",
    },
    Resource {
        name: "wiki_page",
        uri_template: "redmine://projects/{project}/wiki/{title}",
        tool_name: "get_wiki_page",
        description: "A wiki page",
    },
    Resource {
        name: "issue",
        uri_template: "redmine://issues/{id}",
        tool_name: "get_issue",
        description: "An issue with its newest notes",
    },
    Resource {
        name: "document",
        uri_template: "memory://{scope}/{path}",
        tool_name: "read_document",
        description: "A Memory Bank document. The scope is global, or branch for the one checked out",
    },
];

impl Resource {
    fn has_variables(&self) -> bool {
        self.uri_template.contains('{')
    }

    fn build_definition(&self) -> Value {
        let uri_key = if self.has_variables() { "uriTemplate" } else { "uri" };
        json!({uri_key: self.uri_template, "name": self.name, "description": self.description, "mimeType": MIME_TYPE})
    }
}

pub fn is_known_uri_template(uri_template: &str) -> bool {
    RESOURCES.iter().any(|resource| resource.uri_template == uri_template)
}

fn iter_enabled_resources(dispatcher: &ToolDispatcher) -> impl Iterator<Item = &'static Resource> {
    RESOURCES.iter().filter(|resource| dispatcher.find_tool(resource.tool_name).is_ok())
}

/// `offset` counts the Memory Bank's documents.
pub fn load_resource_page(dispatcher: &ToolDispatcher, offset: usize, call: &CallContext) -> Value {
    let mut definitions = Vec::new();
    if offset == 0 {
        let resources = iter_enabled_resources(dispatcher).filter(|resource| !resource.has_variables());
        definitions.extend(resources.map(Resource::build_definition));
    }
    // Without a docs directory there are no documents to list.
    let page = load_document_page(dispatcher, offset, call).unwrap_or_default();
    for row in page["results"].as_array().into_iter().flatten() {
        let scope = row["scope"].as_str().unwrap_or_default();
        let path = row["path"].as_str().unwrap_or_default();
        let uri = format!("memory://{scope}/{}", utf8_percent_encode(path, PATH_ENCODE_SET));
        definitions
            .push(json!({"uri": uri, "name": path, "description": row["title"], "mimeType": MIME_TYPE}));
    }
    let mut result = json!({"resources": definitions});
    if let Some(next_offset) = page.get("next_offset") {
        result["nextCursor"] = next_offset.to_string().into();
    }
    result
}

fn load_document_page(dispatcher: &ToolDispatcher, offset: usize, call: &CallContext) -> Result<Value> {
    // A document is listed only if it can also be read.
    dispatcher.find_tool("read_document")?;
    let tool = dispatcher.find_tool("search_documents_by_tags")?;
    let arguments =
        Map::from_iter([("offset".into(), offset.into()), ("limit".into(), DOCUMENTS_PER_PAGE.into())]);
    Ok(dispatcher.run_tool(tool, &arguments, call)?.into_json())
}

pub fn list_resource_templates(dispatcher: &ToolDispatcher) -> Value {
    let resources = iter_enabled_resources(dispatcher).filter(|resource| resource.has_variables());
    json!({"resourceTemplates": resources.map(Resource::build_definition).collect::<Value>()})
}

pub fn read_resource(
    dispatcher: &ToolDispatcher,
    uri: &str,
    version: ProtocolVersion,
    call: &CallContext,
) -> Result<Value, JsonRpcError> {
    for resource in RESOURCES {
        if let Ok(tool) = dispatcher.find_tool(resource.tool_name)
            && let Some(arguments) = match_uri_template(resource.uri_template, uri)
        {
            let output =
                dispatcher.run_tool(tool, &arguments, call).map_err(|error| match error.category {
                    ErrorCategory::NotFound | ErrorCategory::Validation | ErrorCategory::Usage => {
                        build_not_found_error(uri, version, error.into_message())
                    }
                    _ => JsonRpcError::new(INTERNAL_ERROR, error.into_message()),
                })?;
            return Ok(
                json!({"contents": [{"uri": uri, "mimeType": MIME_TYPE, "text": output.to_json_text()}]}),
            );
        }
    }
    let message = format!("`uri` \"{}\" matches no resource.", truncate_with_ellipsis(uri, 200));
    Err(build_not_found_error(uri, version, message))
}

fn build_not_found_error(uri: &str, version: ProtocolVersion, message: String) -> JsonRpcError {
    let code = if version == STATELESS_VERSION { INVALID_PARAMS } else { RESOURCE_NOT_FOUND };
    JsonRpcError { code, message, data: Some(json!({"uri": uri})) }
}

/// Returns the values of the variables in `template`, or `None` if `uri` does not match it.
fn match_uri_template(template: &str, uri: &str) -> Option<Map<String, Value>> {
    let segment_count = template.split('/').count();
    // `{path}` matches the rest of the URI, including slashes.
    let max_segments = if template.ends_with("{path}") { segment_count } else { usize::MAX };
    let segments: Vec<&str> = uri.splitn(max_segments, '/').collect();
    if segments.len() != segment_count {
        return None;
    }
    let mut variables = Map::new();
    for (pattern, segment) in template.split('/').zip(segments) {
        if let Some(name) = pattern.strip_circumfix('{', '}') {
            variables.insert(name.into(), percent_decode_str(segment).decode_utf8().ok()?.into());
        } else if pattern != segment {
            return None;
        }
    }
    Some(variables)
}
