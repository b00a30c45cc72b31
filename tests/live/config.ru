# frozen_string_literal: true

# Debian's Redmine, with the middleware that the tests need.
require File.expand_path('config/environment', Dir.pwd)

LIVE_DIR = ENV.fetch('LIVE_DIR')
require "#{LIVE_DIR}/control"
require "#{LIVE_DIR}/deterministic"
require "#{LIVE_DIR}/request_lock"

Attachment.storage_path = "#{LIVE_DIR}/files"
Attachment.thumbnails_storage_path = "#{LIVE_DIR}/thumbnails"
Rails.logger.level = :warn

# A concurrent SQLite writer fails immediately, whereas MySQL and PostgreSQL wait. BEGIN IMMEDIATE makes it wait.
module ImmediateTransactions
  def begin_db_transaction
    execute('BEGIN IMMEDIATE')
  end
end
ActiveRecord::ConnectionAdapters::SQLite3Adapter.prepend(ImmediateTransactions) unless Control::IS_POSTGRESQL

use RequestLock
use Deterministic unless ENV.fetch('RECORD').empty?
use Control
run Rails.application
