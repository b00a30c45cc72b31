# frozen_string_literal: true

# Decides which requests may run at the same time.
class RequestLock
  def initialize(app)
    @app = app
    @worker_mutex = Mutex.new
  end

  # SQLite's busy wait blocks all Ruby threads, so each worker serves one request at a time.
  # The other threads only prevent idle connections from blocking the worker.
  def call(env)
    @worker_mutex.synchronize do
      File.open("#{LIVE_DIR}/request.lock", 'a') do |file|
        # A control request locks exclusively, so that no request is in progress while the data is replaced.
        file.flock(Control.request?(env) ? File::LOCK_EX : File::LOCK_SH)
        @app.call(env)
      end
    end
  end
end
