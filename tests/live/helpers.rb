# frozen_string_literal: true

require 'active_support/testing/time_helpers'

# Creates test data, for the seed and for the Ruby snippets of scenarios.
module Helpers
  MODULES = %w[issue_tracking time_tracking news documents wiki boards gantt].freeze
  # One instance per process, because two instances that both stub the time would not restore it.
  CLOCK = Object.new.extend(ActiveSupport::Testing::TimeHelpers)

  delegate :travel_to, to: 'Helpers::CLOCK'

  def user(login, first, last, key: false)
    account = User.find_by(login: login) ||
             User.create!(login: login, firstname: first, lastname: last, mail: "#{login}@example.com")
    account.update_columns(must_change_passwd: false)
    Token.create!(user: account, action: 'api').update_columns(value: "#{login}TestKey".ljust(40, '0')) if key
    account
  end

  def project(identifier, name, members, **attributes)
    defaults = { is_public: false, enabled_module_names: MODULES, trackers: Tracker.first(3) }
    Project.create!(identifier: identifier, name: name, **defaults, **attributes).tap do |record|
      members.each { |principal, role| Member.create!(project: record, principal: principal, roles: [role]) }
    end
  end

  def issue(project, subject, tracker: 'Feature', **attributes)
    Issue.new(project: project, tracker: Tracker.find_by!(name: tracker), author: User.current, subject: subject)
         .tap { |record| record.update!(attributes) }
  end

  def change(issue, author, time, notes = '', **attributes)
    travel_to time
    Issue.find(issue.id).tap { |reloaded| reloaded.init_journal(author, notes) }.update!(attributes)
  end

  def link(from, type, to, delay = nil)
    IssueRelation.create!(issue_from: from.reload, issue_to: to.reload, relation_type: type, delay: delay)
  end
end
