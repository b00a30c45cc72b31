# frozen_string_literal: true

require_relative 'helpers'

# POST /test/reset restores the seeded state. POST /test/evaluate runs its body as Ruby, and responds with the value.
class Control
  TOKEN = File.read("#{LIVE_DIR}/token").strip
  # Changes with each reset or snippet, which signals the other worker to clear its caches.
  STAMP = "#{LIVE_DIR}/stamp".freeze
  IS_POSTGRESQL = ENV.fetch('DATABASE_URL').start_with?('postgresql:')

  def self.request?(env)
    %w[/test/reset /test/evaluate].include?(env['PATH_INFO'])
  end

  def initialize(app)
    @app = app
    File.write(STAMP, '0')
  end

  def call(env)
    clear_stale_caches
    return @app.call(env) unless Control.request?(env)
    return [403, {}, ["The request must be a POST from loopback with the run's token in X-Test-Token.\n"]] unless allowed?(env)

    handle_control_request(env)
  end

  private

  def allowed?(env)
    env['REQUEST_METHOD'] == 'POST' && env['REMOTE_ADDR'] == '127.0.0.1' &&
      Rack::Utils.secure_compare(env['HTTP_X_TEST_TOKEN'].to_s, TOKEN)
  end

  # Redmine's cache check uses the timestamp of the newest setting, which a reset moves backwards.
  def clear_stale_caches
    stamp = File.read(STAMP)
    return if stamp == @stamp

    Setting.clear_cache
    Redmine::Search.cache_store.clear
    @stamp = stamp
  end

  def handle_control_request(env)
    json = env['PATH_INFO'] == '/test/reset' ? reset_state : evaluate_snippet(env['rack.input'].read.force_encoding('UTF-8'))
    [200, { 'content-type' => 'application/json' }, ["#{json}\n"]]
  rescue StandardError, ScriptError => e
    [500, {}, ["#{e.class}: #{e.message}\n", *e.backtrace.grep(/^snippet/).map { |line| "#{line}\n" }]]
  ensure
    File.write(STAMP, @stamp.succ)
  end

  def reset_state
    IS_POSTGRESQL ? restore_postgresql : restore_sqlite
    FileUtils.rm_rf([Attachment.storage_path, Attachment.thumbnails_storage_path])
    FileUtils.cp_r("#{LIVE_DIR}/seeded/files", Attachment.storage_path)
    'null'
  end

  # FORCE closes the workers' connections, which Rails opens again at their next checkout.
  def restore_postgresql
    PG.connect(dbname: 'postgres') do |connection|
      connection.exec('DROP DATABASE redmine WITH (FORCE)')
      connection.exec('CREATE DATABASE redmine TEMPLATE seeded STRATEGY FILE_COPY')
    end
  end

  # The workers keep the database open, so it is restored through SQLite and not by copying the file.
  def restore_sqlite
    seeded = SQLite3::Database.new("#{LIVE_DIR}/seeded/redmine.db")
    live = SQLite3::Database.new("#{LIVE_DIR}/redmine.db")
    live.busy_timeout = 20_000
    backup = SQLite3::Backup.new(live, 'main', seeded, 'main')
    result = backup.step(-1)
    backup.finish
    raise "SQLite's backup ended with code #{result}" unless result == SQLite3::Constants::ErrorCode::DONE
  ensure
    seeded&.close
    live&.close
  end

  def evaluate_snippet(snippet)
    scope = Object.new.extend(Helpers)
    Rails.application.executor.wrap do
      # The user is `manager`, as in the seed, regardless of this thread's previous request.
      User.current = User.find_by(login: 'manager')
      I18n.with_locale(:en) { scope.instance_eval(snippet, 'snippet').to_json }
    end
  ensure
    Helpers::CLOCK.travel_back
  end
end
