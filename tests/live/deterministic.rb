# frozen_string_literal: true

require_relative 'helpers'

# For recording: the time and the random numbers depend only on the request and on how many writes came before it.
# So a scenario gets the same timestamps, default dates and CSRF tokens in each recording, and nothing has to be
# edited afterwards.
class Deterministic
  # The date that the tests set as today.
  START_TIME = Time.utc(2026, 6, 17, 9)
  # A counter with one byte per write. It is a file because the workers share it.
  WRITE_COUNTER_PATH = "#{LIVE_DIR}/writes".freeze

  # All of SecureRandom's methods get their bytes from one of these two.
  module SeededBytes
    def gen_random(count)
      streams = Thread.current[:random_streams]
      streams ? streams[count].bytes(count) : super
    end

    def bytes(count)
      gen_random(count)
    end
  end

  def initialize(app)
    @app = app
    File.write(WRITE_COUNTER_PATH, '')
    SecureRandom.singleton_class.prepend(SeededBytes)
  end

  def call(env)
    writes = count_writes(env)
    request = [writes, *env.values_at('REQUEST_URI', 'HTTP_X_REDMINE_API_KEY')].join(' ')
    Thread.current[:random_streams] = build_random_streams(request)
    Helpers::CLOCK.travel_to START_TIME + writes.seconds
    @app.call(env)
  ensure
    Helpers::CLOCK.travel_back
    Thread.current[:random_streams] = nil
  end

  private

  # One stream per draw size. Rails draws an id in a thread's first request, which would shift a shared stream.
  def build_random_streams(request)
    Hash.new { |streams, size| streams[size] = Random.new(Digest::SHA256.hexdigest("#{size} #{request}").hex) }
  end

  def count_writes(env)
    if env['PATH_INFO'] == '/test/reset'
      File.write(WRITE_COUNTER_PATH, '')
    elsif env['REQUEST_METHOD'] != 'GET'
      File.write(WRITE_COUNTER_PATH, '.', mode: 'a')
    end
    File.size(WRITE_COUNTER_PATH)
  end
end
