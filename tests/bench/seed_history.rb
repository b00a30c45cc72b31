# frozen_string_literal: true

# Generates history for each of `projects`: up to 40 new issues a week with logged time, and slippage in the last week.
today = Time.utc(2026, 6, 17)
add_journal = lambda do |issue, time, name, old_value|
  Journal.create!(journalized: issue, user: User.current, created_on: time, notify: false, notes: 'As agreed at the meeting.',
                  details: [JournalDetail.new(property: 'attr', prop_key: name, old_value: old_value, value: issue[name])])
  issue.update_columns(updated_on: time)
end

ActiveRecord::Base.transaction do
  projects.each do |seeded_project|
    issues = Issue.where(project: seeded_project).order(id: :desc).to_a
    interval = [7.days / 40, 120.days / issues.size].max
    issues.each_with_index do |issue, age|
      created = today - 14.days - (interval * age)
      issue.update_columns(created_on: created, updated_on: created, closed_on: (created + 10.days if issue.closed?))
      if issue.closed?
        add_journal.call(issue, issue.closed_on, 'status_id', 2)
      elsif age < 1000 && (age % 7).zero?
        add_journal.call(issue, today - 2.days, 'due_date', issue.due_date - 7)
      end
    end
    issues.each_slice(500) do |slice|
      TimeEntry.insert_all(slice.map do |issue|
        day = issue.created_on.to_date + 3
        { project_id: seeded_project.id, issue_id: issue.id, user_id: issue.assigned_to_id, author_id: issue.assigned_to_id, hours: 1.5,
          activity_id: 9, spent_on: day, tyear: day.year, tmonth: day.month, tweek: day.cweek, created_on: day, updated_on: day }
      end)
    end
  end
end
nil
