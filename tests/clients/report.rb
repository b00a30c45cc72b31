# frozen_string_literal: true

# Creates the history of two projects for report.mjs. Today is 17 June 2026.
day = ->(number) { Date.new(2026, 6, 17) + number }
noon = ->(number) { day[number].to_time(:utc) + 3.hours }
team = [5, 6, 7].index_with(Role.find_by!(name: 'Manager')).transform_keys { |id| User.find(id) }
travel_to noon[-60]

portal = project('portal', 'Customer portal', team)
beta, launch = { 'Beta' => 9, 'Launch' => 44 }.map { |name, due| Version.create!(project: portal, name: name, effective_date: day[due]) }
steps = ['Requirements', 'Screen design', 'Data model', 'Login API', 'Order history', 'Invoice export', 'Search', 'Notifications',
         'Access rights', 'Data migration', 'Acceptance test', 'Operator manual']
issues = steps.each_with_index.map do |subject, n|
  issue(portal, subject, start_date: day[(n * 7) - 51], due_date: day[(n * 7) - 47], estimated_hours: 32,
                         assigned_to_id: 5 + (n % 3), fixed_version: n < 9 ? beta : launch)
end
issues[6..10].each_cons(2) { |before, after| link(before, 'precedes', after) }
issues.first(6).each_with_index do |step, n|
  change(step, User.current, noon[(n * 7) - 49], done_ratio: 50)
  change(step, User.current, noon[(n * 8) - 46], status_id: 5)
  TimeEntry.create!(issue: step.reload, user_id: 5, hours: 30 + (n * 2), activity_id: 9, spent_on: day[(n * 8) - 47])
end
change(issues[6], User.current, noon[-2], due_date: day[1], done_ratio: 60)
issue(portal, 'Two-factor login', start_date: day[0], due_date: day[7], estimated_hours: 40, assigned_to_id: 6, fixed_version: beta)

long_subject = '受注管理画面の検索条件に「出荷予定日」と「請求先」を追加し、帳票出力およびCSVダウンロードの仕様を基本設計書に反映する'
Issue.where(project_id: Project.find('big').id).update_all(subject: long_subject * 2)
Issue.where(id: 2001..2040).update_all(subject: long_subject)
(2001..2030).each { |id| change(Issue.find(id), User.current, noon[((id - 2001) * 3 / 2) - 45], status_id: 5) }
change(Issue.find(2111), User.current, noon[-3], due_date: day[12])
Issue.find(2032).update_columns(is_private: true)
nil
