# frozen_string_literal: true

# Seeds the test Redmine. The tests set today to TODAY, so their dates never become stale.
require_relative 'helpers'
extend Helpers

TODAY = Date.new(2026, 6, 17) # a Wednesday

ActiveRecord::Base.connection.execute('PRAGMA journal_mode=WAL')
Attachment.storage_path = File.join(ENV.fetch('LIVE_DIR'), 'files')
Rails.logger.level = :warn
Setting.rest_api_enabled = '1'
Setting.cross_project_issue_relations = '1'
Setting.issue_group_assignment = '1'
Setting.notified_events = []
travel_to Time.utc(2026, 5, 1, 9)

def june(first, last)
  { start_date: Date.new(2026, 6, first), due_date: Date.new(2026, 6, last) }
end

# Chains of ten issues, one working day each, with every fifth chain closed.
def bulk_issues(project, count, users)
  first = (Issue.maximum(:id) + 1).ceil(-3) + 1
  days = (Date.new(2026, 6, 1)..Date.new(2027, 6, 1)).select(&:on_weekday?)
  rows = Array.new(count) do |n|
    day = days[(n / 10 % 200) + (n % 10)]
    { id: first + n, root_id: first + n, lft: 1, rgt: 2, project_id: project.id, tracker_id: 1 + (n % 3),
      status_id: (n / 10 % 5) == 4 ? 5 : 1 + (n % 2), priority_id: 1 + (n % 4), author_id: users[0].id,
      assigned_to_id: users[n % users.size].id, subject: "Work item #{n + 1}: 画面#{n % 37}の入力チェックを見直す",
      description: "Steps to check item #{n + 1}.\r\n" + ('The form must reject an empty value. ' * 8),
      start_date: day, due_date: day, done_ratio: n % 4 * 20, estimated_hours: 2 + (n % 7),
      created_on: Time.now, updated_on: Time.now }
  end
  rows.each_slice(500) { |slice| Issue.insert_all(slice) }
  links = (1...count).reject { |n| (n % 10).zero? }.map do |n|
    { issue_from_id: first + n - 1, issue_to_id: first + n, relation_type: 'precedes', delay: 0 }
  end
  links.each_slice(500) { |slice| IssueRelation.insert_all(slice) }
end

ActiveRecord::Base.transaction do
  manager_role, developer_role, reporter_role = %w[Manager Developer Reporter].map { |name| Role.find_by!(name: name) }
  # Sees only its own issues and time, and may edit but not comment.
  contractor_role = Role.create!(name: 'Contractor', issues_visibility: 'own', time_entries_visibility: 'own',
                                 permissions: %i[view_issues add_issues edit_issues log_time view_time_entries])
  # The package sets the admin's timestamps at installation, so they would differ between recordings.
  user('admin', 'Redmine', 'Admin', key: true).update_columns(created_on: Time.now, updated_on: Time.now)
  manager = user('manager', 'Hanako', 'Sato', key: true)
  developer = user('developer', '太郎', '山田', key: true)
  reporter = user('reporter', 'Rita', 'Okafor', key: true)
  contractor = user('contractor', 'Carl', 'Weber', key: true)
  leaver = user('leaver', 'Lena', 'Novak', key: true)
  same_name_users = %w[ktanaka ktanaka2].map { |login| user(login, 'Ken', 'Tanaka') }
  user('gone', 'Gus', 'Gone').lock!
  crowd = (1..110).map { |n| user("user#{n}", "Member#{n}", 'Crowd') }
  qa = Group.create!(lastname: 'QA Team', users: [reporter])
  User.current = manager

  trackers = Tracker.all.to_a
  field = lambda do |name, format, **attributes|
    IssueCustomField.create!(name: name, field_format: format, trackers: trackers, is_for_all: true, **attributes)
  end
  severity = field.call('Severity', 'list', possible_values: %w[Minor Major Critical], is_filter: true)
  customer = field.call('顧客', 'string') # not a filter, so Redmine ignores it as one
  sandbox_fields = [
    field.call('Platforms', 'list', possible_values: %w[Web iOS Android], multiple: true, is_for_all: false),
    *{ 'Points' => 'int', 'Cost' => 'float', 'Approved' => 'bool', 'Review date' => 'date', 'Steps' => 'text',
       'Spec' => 'link', 'Reviewer' => 'user', 'Found in' => 'version' }
      .map { |name, format| field.call(name, format, is_for_all: false, is_filter: true) }
  ]
  TimeEntryCustomField.create!(name: 'Billable', field_format: 'bool')
  chore = Tracker.create!(name: 'Chore', default_status_id: 1, core_fields: %w[description])
  WorkflowPermission.create!(tracker_id: 3, role: developer_role, old_status_id: 1, field_name: 'priority_id',
                             rule: 'readonly')

  team = { manager => manager_role, developer => developer_role, reporter => reporter_role,
           contractor => contractor_role }
  atlas = project('atlas', 'Atlas 顧客ポータル', team, is_public: true, description: 'The customer portal')
  mobile = project('atlas-mobile', 'Atlas Mobile', team, parent: atlas)
  extra_members = { leaver => developer_role, qa => reporter_role, **same_name_users.index_with(developer_role) }
  sandbox = project('sandbox', 'Sandbox', team.merge(extra_members), issue_custom_fields: sandbox_fields)
  project('helpdesk', 'Helpdesk', team, trackers: [Tracker.find(3)])
  chores = project('chores', 'Chores', team, trackers: [chore])
  project('empty', 'Empty', team)
  project('wiki-only', 'Wiki only', team, enabled_module_names: %w[wiki])
  finished = project('finished', 'Finished', team)
  project('shelved', 'Shelved', team).archive
  issue_counts = { 'small' => 10, 'big' => 1000, 'huge' => 10_000 }.transform_keys do |name|
    project(name, name.capitalize, { manager => manager_role, **crowd.first(12).index_with(developer_role) })
  end
  project('crowd', 'Crowd', { manager => manager_role, **crowd.index_with(reporter_role) })
  project('plans', 'Plans', { manager => manager_role })
  (1..100).each { |n| project("filler-#{n}", "Filler #{n}", {}, enabled_module_names: []) }

  beta = Version.create!(project: atlas, name: 'Beta', effective_date: Date.new(2026, 6, 26))
  Version.create!(project: atlas, name: 'Someday')
  store = Version.create!(project: mobile, name: 'Store release', effective_date: Date.new(2026, 7, 31))
  ['Sprint 1', 'Sprint 2'].each { |name| Version.create!(project: sandbox, name: name) }
  [atlas, sandbox].each { |owner| IssueCategory.create!(project: owner, name: 'UI') }
  TimeEntryActivity.create!(name: 'Development', project: sandbox, parent_id: 9, active: true)

  # Issues 1 to 12. The tests derive their expected values from these.
  in_beta = { fixed_version: beta }
  design = issue(atlas, '画面設計', **june(1, 5), **in_beta, estimated_hours: 20, assigned_to: manager)
  build = issue(atlas, 'Build the portal', **in_beta)
  api = issue(atlas, 'Login API', **june(8, 12), **in_beta, parent_issue_id: build.id, estimated_hours: 40,
                                                            done_ratio: 50, assigned_to: developer)
  screen = issue(atlas, 'ログイン画面', **june(15, 19), **in_beta, parent_issue_id: build.id, estimated_hours: 30,
                                                            assigned_to: developer, category: atlas.issue_categories[0])
  test = issue(atlas, 'Acceptance test: "login"; phase 2 #%% <b>', **june(22, 24), **in_beta, estimated_hours: 10,
                                                                                              assigned_to: reporter)
  manual = issue(atlas, 'Write the manual', **june(15, 18), assigned_to: manager, done_ratio: 80)
  crash = issue(atlas, 'Crash when the password is empty', tracker: 'Bug', assigned_to: developer, **june(9, 10),
                                                           description: "Seen in C and in ＡＰＩ.\r\n100% of the time",
                                                           custom_field_values: { severity.id => 'Critical', customer.id => 'ACME' })
  issue(atlas, '*~ odd | subject!', tracker: 'Bug', estimated_hours: 4, priority_id: 3,
                                    custom_field_values: { severity.id => 'Minor', customer.id => '山田商事' })
  thread = issue(atlas, 'A long discussion', tracker: 'Support', description: "長い説明です。\r\n" * 700)
  issue(mobile, 'Push notifications', **june(22, 23), fixed_version: store, estimated_hours: 8, tracker: 'Bug',
                                      assigned_to: manager)
  issue(chores, 'Water the plants', tracker: 'Chore')
  issue(finished, 'Done long ago', status_id: 5)
  finished.reload.close
  link(design, 'precedes', build)
  link(api, 'precedes', screen)
  link(build, 'precedes', test)
  link(crash, 'blocks', test)
  Watcher.create!(watchable: crash, user: reporter)

  Journal.insert_all((1..300).map do |n|
    { journalized_type: 'Issue', journalized_id: thread.id, user_id: [manager, developer][n % 2].id,
      created_on: Time.now + n.minutes, private_notes: false,
      notes: "Note #{n}. " + ('We compared both options again and still need the numbers. ' * 11) }
  end)
  change(design, manager, Time.utc(2026, 6, 9, 9), 'Approved by the customer', status_id: 5, done_ratio: 100)
  change(api, developer, Time.utc(2026, 6, 10, 9), 'Token refresh is harder than planned', status_id: 2)
  change(manual, manager, Time.utc(2026, 6, 11, 9), assigned_to: reporter, description: 'For operators')
  change(crash, reporter, Time.utc(2026, 6, 16, 9), 'Also with plan X on the staging server')

  [[design, manager, '05-28', 6], [design, manager, '06-03', 18], [api, developer, '05-29', 2.5],
   [api, developer, '06-10', 21.5], [build, manager, '06-11', 1]].each do |logged_issue, author, day, hours|
    TimeEntry.create!(issue: logged_issue.reload, user: author, author: author, spent_on: "2026-#{day}", hours: hours, activity_id: 9)
  end
  TimeEntry.insert_all((0...130).map do |n|
    { project_id: issue_counts.keys[0].id, user_id: crowd[n % 3].id, author_id: manager.id, hours: 0.5, activity_id: 8 + (n % 2),
      spent_on: TODAY - (n % 10), tyear: 2026, tmonth: 6, tweek: 24, created_on: Time.now + n, updated_on: Time.now }
  end)

  page = lambda do |title, text, parent = nil|
    WikiPage.new(wiki: atlas.reload.wiki, title: title, parent: parent).tap do |wiki_page|
      wiki_page.save_with_content(WikiContent.new(text: text, author: manager))
    end
  end
  page.call('運用手順', "h1. 運用手順\r\n\r\n" + ("The staging server restarts nightly.\r\n" * 600), page.call('Wiki', 'Start'))
  page.call('Old name', 'Renamed').tap { |renamed| renamed.redirect_existing_links = '1' }.update!(title: 'New name')
  News.create!(project: atlas, author: manager, title: 'Staging is up', description: 'The staging server is ready.')
  IssueQuery.create!(name: 'Open bugs', project: atlas, user: manager, visibility: Query::VISIBILITY_PUBLIC,
                     filters: { 'status_id' => { operator: 'o', values: [''] },
                                'tracker_id' => { operator: '=', values: ['1'] } })

  issue_counts.each { |owner, count| bulk_issues(owner, count, crowd.first(12)) }
end
