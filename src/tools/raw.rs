//! Raw requests, for plugins and administration.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::redmine::{Method, raw};
use crate::tools::ToolContext;
use crate::tools::framework::argument_types::{JsonContainer, TrimmedString};
use crate::tools::framework::arguments::{arguments, choices};
use crate::tools::framework::output::{ChunkMetadata, ToolOutput, fit_text_to_budget};
use crate::util::error::Result;
use crate::util::text::truncate_with_ellipsis;

const TRUNCATED_BODY_BYTES: usize = 8000;
/// A response with an array under one of these keys is a table.
const ROW_KEYS: [&str; 2] = ["data", "results"];

choices! {
    enum WriteMethod { Post = "POST", Put = "PUT", Patch = "PATCH", Delete = "DELETE" }
}

arguments! {
    struct RedmineGetArguments {
        /// Such as /news.json
        path: TrimmedString,
        params: Map<String, Value>,
        /// Read on in a long reply
        offset: Option<usize>,
    }

    struct RedmineWriteArguments {
        method: WriteMethod,
        /// Such as /issues/42.json
        path: TrimmedString,
        body: Option<JsonContainer>,
    }
}

#[derive(Serialize)]
struct ResponseChunkOutput<'a> {
    #[serde(flatten)]
    chunk: Option<ChunkMetadata>,
    json: &'a str,
}

#[derive(Serialize)]
struct RawWriteOutput {
    status: u16,
    body: Value,
    unverified: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    more: Option<&'static str>,
}

pub fn redmine_get(
    ToolContext { redmine, call, .. }: ToolContext,
    args: &RedmineGetArguments,
) -> Result<ToolOutput> {
    let response = raw::fetch_raw_json(redmine, &args.path.0, &args.params)?;
    let rows_key = ROW_KEYS.into_iter().find(|key| response[key].is_array());
    let mut output = ToolOutput::serialize_unpruned(response);
    if let Some(rows_key) = rows_key {
        output = output.into_table(rows_key);
    }
    let offset = args.offset.unwrap_or(0);
    if offset == 0 && output.is_within_budget(call) {
        return Ok(output);
    }
    fit_text_to_budget(call, &output.to_json_text(), "offset", offset, |json, chunk| {
        ToolOutput::serialize_unpruned(ResponseChunkOutput { chunk, json })
    })
}

pub fn redmine_write(
    ToolContext { redmine, call, .. }: ToolContext,
    args: &RedmineWriteArguments,
) -> Result<ToolOutput> {
    let method = match args.method {
        WriteMethod::Post => Method::POST,
        WriteMethod::Put => Method::PUT,
        WriteMethod::Patch => Method::PATCH,
        WriteMethod::Delete => Method::DELETE,
    };
    let response =
        raw::send_raw_write(redmine, method, &args.path.0, args.body.as_ref().map(|body| &body.0))?;
    let mut output = RawWriteOutput {
        status: response.status,
        body: response.body.unwrap_or_default(),
        unverified: "Redmine answers 2xx even where it drops a value. Read it back.",
        more: None,
    };
    if !ToolOutput::serialize_unpruned(&output).is_within_budget(call) {
        output.body = truncate_with_ellipsis(&output.body.to_string(), TRUNCATED_BODY_BYTES).into();
        output.more = Some("The body is shortened; read the record with redmine_get.");
    }
    Ok(ToolOutput::serialize_unpruned(output))
}
