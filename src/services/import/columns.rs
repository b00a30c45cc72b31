//! Determines the role of each column from its English or Japanese header.

use crate::redmine::fields::{self as field, IssueField};
use crate::redmine::model::NamedRef;
use crate::util::error::{Result, build_usage_error, build_validation_error};
use crate::util::text::{format_unknown_name_error, normalize_key, normalize_text};

const MAX_HEADER_BYTES: usize = 200;
const MAX_UNIT_CHARS: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub enum ColumnRole {
    Ignored,
    /// Redmine's issue id.
    Id,
    /// The key by which other rows refer to this one. An outline number such as 1.2.3 also gives its parent.
    RowKey,
    /// Headed "#" or "ID", so it may be either of those two.
    IdOrRowKey,
    /// The subject of one level of the outline.
    Level,
    /// The row's level as a number.
    Depth,
    Parent,
    Predecessors,
    /// Redmine's Related issues column, of which only the predecessors are read.
    Relations,
    /// When the issue was last updated, as of this row.
    Updated,
    Estimate(EffortUnit),
    Field(&'static IssueField),
    Custom,
}

#[derive(Clone, Copy, PartialEq)]
pub enum EffortUnit {
    Hours,
    PersonDays,
    /// Each cell must name its unit.
    Unknown,
}

pub struct ImportColumn {
    pub header: String,
    pub role: ColumnRole,
    /// A row key may be a custom field as well.
    pub custom_field: Option<NamedRef>,
}

/// The name that `columns` and the output use, the role, and the headers that have it.
static COLUMN_ROLES: [(&str, ColumnRole, &str); 26] = [
    ("ignore", ColumnRole::Ignored, ""),
    ("id", ColumnRole::Id, "issueid|redmineid|ticketid|issue#|チケット番号|チケットid|チケットno|チケット#"),
    (
        "row_key",
        ColumnRole::RowKey,
        "wbs|wbs番号|wbsno|wbs#|wbsid|wbsnumber|wbscode|wbsコード|outline|outlinenumber|no|number|key|rowkey|taskid|番号|項番|タスクid|アウトライン番号",
    ),
    ("id or row_key", ColumnRole::IdOrRowKey, "#|id"),
    (
        "level",
        ColumnRole::Level,
        "大項目|中項目|小項目|細目|詳細項目|大分類|中分類|小分類|大工程|中工程|小工程|フェーズ|工程|phase",
    ),
    ("depth", ColumnRole::Depth, "level|depth|outlinelevel|階層|レベル|アウトラインレベル"),
    (
        "parent",
        ColumnRole::Parent,
        "parent|parentid|parenttask|parentissue|parentwbs|親|親id|親タスク|親チケット|親wbs|親番号",
    ),
    (
        "predecessors",
        ColumnRole::Predecessors,
        "predecessor|predecessors|dependson|dependencies|follows|after|先行|先行タスク|先行作業|先行チケット|先行wbs|前提タスク|依存|依存タスク",
    ),
    ("predecessors (other links are ignored)", ColumnRole::Relations, "relatedissues|関連するチケット"),
    (
        "updated_on",
        ColumnRole::Updated,
        "updated|updatedon|lastupdated|更新日|更新日時|最終更新日|更新于|更新日期|변경|aktualisiert|misàjour|actualizado|aggiornato|alterado|alteradoem|обновлено",
    ),
    (
        "estimated_hours",
        ColumnRole::Estimate(EffortUnit::Hours),
        "estimatedtime|estimatedhours|hours|manhours|予定工数|予定時間|見積時間|人時",
    ),
    ("person_days", ColumnRole::Estimate(EffortUnit::PersonDays), "persondays|mandays|人日"),
    (
        "estimate",
        ColumnRole::Estimate(EffortUnit::Unknown),
        "estimate|effort|work|estimatedeffort|工数|見積|見積り|見積もり|見積工数|計画工数|作業工数",
    ),
    (
        "subject",
        ColumnRole::Field(&field::SUBJECT),
        "subject|title|task|taskname|name|summary|題名|件名|タイトル|タスク|タスク名|作業|作業名|作業項目|項目|項目名|名称",
    ),
    ("description", ColumnRole::Field(&field::DESCRIPTION), "description|details|説明|詳細|概要"),
    ("tracker", ColumnRole::Field(&field::TRACKER), "tracker|トラッカー"),
    ("status", ColumnRole::Field(&field::STATUS), "status|ステータス|状態|状況"),
    ("priority", ColumnRole::Field(&field::PRIORITY), "priority|優先度"),
    (
        "assigned_to",
        ColumnRole::Field(&field::ASSIGNEE),
        "assignee|assignedto|owner|resource|resourcenames|担当|担当者|主担当|担当者名",
    ),
    (
        "version",
        ColumnRole::Field(&field::VERSION),
        "version|targetversion|fixedversion|sprint|対象バージョン|バージョン|スプリント",
    ),
    ("category", ColumnRole::Field(&field::CATEGORY), "category|カテゴリ|カテゴリー"),
    (
        "start_date",
        ColumnRole::Field(&field::START_DATE),
        "start|startdate|plannedstart|開始|開始日|開始予定|開始予定日|予定開始日|着手予定日",
    ),
    (
        "due_date",
        ColumnRole::Field(&field::DUE_DATE),
        "due|duedate|end|enddate|finish|finishdate|plannedfinish|plannedend|deadline|期日|期限|終了予定|終了予定日|予定終了日|完了予定日|納期",
    ),
    (
        "done_ratio",
        ColumnRole::Field(&field::DONE_RATIO),
        "%done|done|doneratio|progress|%complete|進捗|進捗率",
    ),
    ("is_private", ColumnRole::Field(&field::IS_PRIVATE), "private|isprivate|プライベート"),
    // In Redmine's own export it is the day of closing, so it counts only where no other column is the due date.
    ("due_date", ColumnRole::Field(&field::DUE_DATE), "終了|終了日"),
];

impl ColumnRole {
    pub fn get_name(self) -> &'static str {
        COLUMN_ROLES.iter().find(|(_, role, _)| *role == self).map_or("", |(name, ..)| name)
    }

    fn from_header(header: &str) -> Self {
        let header = normalize_header(header);
        let (name, qualifier) = header.split_once(['(', '[', '【']).unwrap_or((&header, ""));
        let name = normalize_key(name.trim_end_matches(['.', '*', ':']));
        let qualifier = qualifier.trim_end_matches([')', ']', '】']);
        let is_numbered_level = ["level", "lv", "l", "レベル", "階層"]
            .iter()
            .any(|prefix| name.strip_prefix(prefix).is_some_and(|digits| digits.parse::<u8>().is_ok()));
        if is_numbered_level {
            return Self::Level;
        }
        if name.is_empty() || qualifier.contains("実績") || qualifier.contains("actual") {
            return Self::Ignored;
        }
        match COLUMN_ROLES.iter().find(|(.., headers)| headers.split('|').any(|header| header == name)) {
            Some((_, Self::Estimate(_), _)) if !qualifier.is_empty() => {
                Self::Estimate(EffortUnit::from_name(qualifier).unwrap_or(EffortUnit::Unknown))
            }
            Some((_, role, _)) => *role,
            None => Self::Ignored,
        }
    }

    /// Parses a value of `columns`. `None` if it can only be the name of a custom field.
    fn from_name(name: &str) -> Option<Self> {
        if let Some((_, role, _)) =
            COLUMN_ROLES.iter().find(|(role_name, ..)| normalize_key(role_name) == normalize_key(name))
        {
            return Some(*role);
        }
        if let Some(field) = IssueField::find_by_name(name)
            && COLUMN_ROLES.iter().any(|(_, role, _)| *role == Self::Field(field))
        {
            return Some(Self::Field(field));
        }
        match Self::from_header(name) {
            Self::Ignored => None,
            role => Some(role),
        }
    }

    pub fn is_subject(self) -> bool {
        self == Self::Level || self == Self::Field(&field::SUBJECT)
    }

    /// Whether a cell of this role is data of an issue, and not only numbering or metadata.
    pub fn is_issue_value(self) -> bool {
        !matches!(self, Self::Ignored | Self::RowKey | Self::IdOrRowKey | Self::Depth | Self::Updated)
    }

    fn is_issue_identifier(self) -> bool {
        self.is_subject() || matches!(self, Self::Id | Self::IdOrRowKey)
    }
}

impl EffortUnit {
    /// `text` must be normalized.
    pub fn from_name(text: &str) -> Option<Self> {
        match text.replace(['-', ' ', '/', '・'], "").as_str() {
            "h" | "hr" | "hrs" | "hour" | "hours" | "時間" | "人時" | "mh" => Some(Self::Hours),
            "d" | "day" | "days" | "md" | "pd" | "mandays" | "persondays" | "日" | "人日" => {
                Some(Self::PersonDays)
            }
            _ => None,
        }
    }
}

/// The `columns` argument: each header, with the name of a role or of a custom field.
pub struct ColumnOverrides(pub Vec<(String, String)>);

impl ColumnOverrides {
    pub fn find_override(&self, header: &str) -> Option<&str> {
        let header = normalize_header(header);
        self.0.iter().find(|(key, _)| normalize_header(key) == header).map(|(_, name)| name.as_str())
    }

    /// The number of recognized headers, or 0 if none of them identifies an issue.
    pub fn score_header_row(&self, headers: &[String]) -> usize {
        let mut roles = Vec::new();
        for header in headers.iter().filter(|header| header.len() < MAX_HEADER_BYTES) {
            roles.push(match self.find_override(header) {
                Some(name) => ColumnRole::from_name(name).unwrap_or(ColumnRole::Custom),
                None => ColumnRole::from_header(header),
            });
        }
        roles.retain(|role| *role != ColumnRole::Ignored);
        if roles.iter().any(|role| role.is_issue_identifier()) { roles.len() } else { 0 }
    }

    /// A note such as 単位：人日 above the header applies to an effort column that names no unit.
    pub fn apply_title_unit(&self, title: &str, columns: &mut [ImportColumn]) {
        let title =
            normalize_text(title).split_whitespace().collect::<Vec<_>>().join(" ").replace("単 位", "単位");
        let unit = ["単位", "unit", "units"]
            .into_iter()
            .find_map(|label| parse_leading_unit(title.split_once(label)?.1));
        let Some(unit) = unit else { return };
        for column in columns.iter_mut().filter(|column| matches!(column.role, ColumnRole::Estimate(_))) {
            let header = normalize_text(&column.header);
            if self.find_override(&column.header).is_none()
                && (header.ends_with("工数") || column.role == ColumnRole::Estimate(EffortUnit::Unknown))
                && !header.ends_with(')')
            {
                column.role = ColumnRole::Estimate(unit);
            }
        }
    }

    /// `column_count` exceeds the number of headers if some rows have more cells.
    pub fn build_columns(
        &self,
        headers: &[String],
        column_count: usize,
        custom_fields: &[NamedRef],
    ) -> Result<Vec<ImportColumn>> {
        for (key, _) in &self.0 {
            if headers.iter().all(|header| normalize_header(header) != normalize_header(key)) {
                let message =
                    format_unknown_name_error("header in `columns`", key, headers.iter().map(String::as_str));
                return Err(build_usage_error(message).add_detail("headers", headers));
            }
        }
        let mut columns = Vec::new();
        for index in 0..column_count.max(headers.len()) {
            let Some(header) = headers.get(index).filter(|header| !header.is_empty()) else {
                let header = format!("column {}", index + 1);
                columns.push(ImportColumn { header, role: ColumnRole::Ignored, custom_field: None });
                continue;
            };
            let (role, custom_field) = match self.find_override(header) {
                Some(name) => resolve_override(name, custom_fields)?,
                None => resolve_header(header, headers, custom_fields),
            };
            let header = header.split_whitespace().collect::<Vec<_>>().join(" ");
            columns.push(ImportColumn { header, role, custom_field });
        }
        prefer_outline_key_column(&mut columns);
        require_unique_roles(&columns)?;
        Ok(columns)
    }
}

fn parse_leading_unit(text: &str) -> Option<EffortUnit> {
    let text = text.trim_start_matches([' ', ':']);
    for (offset, character) in text.char_indices().take(MAX_UNIT_CHARS) {
        let (name, rest) = text.split_at(offset + character.len_utf8());
        // "Unit: Design" and 単位：日本円 name no unit of effort.
        let is_inside_word =
            rest.starts_with(|c: char| c.is_ascii_alphanumeric() || (name == "日" && c == '本'));
        if !is_inside_word && let Some(unit) = EffortUnit::from_name(name) {
            return Some(unit);
        }
    }
    None
}

fn find_custom_field(custom_fields: &[NamedRef], name: &str) -> Option<NamedRef> {
    custom_fields
        .iter()
        .find(|field| {
            normalize_text(&field.name) == normalize_text(name) || name == format!("cf_{}", field.id)
        })
        .cloned()
}

/// A custom field takes precedence over a role, unless `name` is exactly the role's name.
fn resolve_override(name: &str, custom_fields: &[NamedRef]) -> Result<(ColumnRole, Option<NamedRef>)> {
    match (ColumnRole::from_name(name), find_custom_field(custom_fields, name)) {
        (Some(role), field) if field.is_none() || role.get_name() == name => Ok((role, None)),
        (_, Some(field)) => Ok((ColumnRole::Custom, Some(field))),
        _ => {
            let role_names = COLUMN_ROLES.iter().map(|(name, ..)| *name);
            let candidates = role_names.chain(custom_fields.iter().map(|field| field.name.as_str()));
            Err(build_usage_error(format_unknown_name_error("field in `columns`", name, candidates)))
        }
    }
}

fn resolve_header(
    header: &str,
    headers: &[String],
    custom_fields: &[NamedRef],
) -> (ColumnRole, Option<NamedRef>) {
    match (ColumnRole::from_header(header), find_custom_field(custom_fields, header)) {
        (ColumnRole::RowKey, Some(field)) => (ColumnRole::RowKey, Some(field)),
        (role, Some(field)) if role != ColumnRole::Field(&field::SUBJECT) => {
            (ColumnRole::Custom, Some(field))
        }
        _ if is_ambiguous_due_header(header)
            && (is_redmine_export(headers) || has_unambiguous_due_header(headers)) =>
        {
            (ColumnRole::Ignored, None)
        }
        (role, _) => (role, None),
    }
}

fn is_redmine_export(headers: &[String]) -> bool {
    headers.iter().any(|header| header == "#")
        && headers.iter().any(|header| ColumnRole::from_header(header) == ColumnRole::Field(&field::TRACKER))
}

fn normalize_header(header: &str) -> String {
    normalize_text(header).replace(char::is_whitespace, "")
}

fn is_ambiguous_due_header(header: &str) -> bool {
    ["終了", "終了日"].contains(&normalize_text(header).as_str())
}

fn has_unambiguous_due_header(headers: &[String]) -> bool {
    headers.iter().any(|header| {
        ColumnRole::from_header(header) == ColumnRole::Field(&field::DUE_DATE)
            && !is_ambiguous_due_header(header)
    })
}

/// Many sheets have a row number beside the outline number. Only the latter is the key.
fn prefer_outline_key_column(columns: &mut [ImportColumn]) {
    if !columns.iter().any(ImportColumn::is_outline_key) {
        return;
    }
    for column in columns {
        if column.role == ColumnRole::RowKey && !column.is_outline_key() {
            column.role =
                if column.custom_field.is_some() { ColumnRole::Custom } else { ColumnRole::Ignored };
        }
    }
}

fn require_unique_roles(columns: &[ImportColumn]) -> Result<()> {
    for (index, column) in columns.iter().enumerate() {
        if let Some(other) = columns[..index].iter().find(|other| other.conflicts_with_column(column)) {
            return Err(build_validation_error(format!(
                "The columns \"{}\" and \"{}\" both mean {}. Rename one, or set it to ignore in `columns`.",
                other.header,
                column.header,
                column.describe_role()
            )));
        }
    }
    Ok(())
}

impl ImportColumn {
    fn is_outline_key(&self) -> bool {
        let header = normalize_text(&self.header);
        self.role == ColumnRole::RowKey
            && ["wbs", "outline", "アウトライン"].iter().any(|word| header.contains(word))
    }

    fn conflicts_with_column(&self, other: &Self) -> bool {
        match (self.role, other.role) {
            // A sheet may have both its own and Redmine's time of update. The first is used.
            (ColumnRole::Ignored | ColumnRole::Level | ColumnRole::Updated, _) => false,
            (ColumnRole::Estimate(_), ColumnRole::Estimate(_)) => true,
            (ColumnRole::Custom, _) => self.custom_field == other.custom_field,
            _ => self.role == other.role,
        }
    }

    pub fn describe_role(&self) -> String {
        match (self.role, &self.custom_field) {
            (ColumnRole::Ignored, _) => "ignored".to_owned(),
            (ColumnRole::Custom, Some(field)) => format!("custom field {}", field.name),
            (role, Some(field)) => format!("{} and custom field {}", role.get_name(), field.name),
            (role, None) => role.get_name().to_owned(),
        }
    }
}
