# frozen_string_literal: true

# Copies every row of the SQLite file in ARGV[0] into the migrated PostgreSQL database `redmine`.
# Running seed.rb again would give other ids, because rows with an explicit id do not advance a sequence.
require 'pg'
require 'sqlite3'

def copy_rows(source, target, table)
  types = target.exec_params(<<~SQL, [table]).values.to_h
    SELECT column_name, data_type FROM information_schema.columns WHERE table_schema = 'public' AND table_name = $1
  SQL
  columns = types.keys.map { |name| target.quote_ident(name) }.join(', ')
  target.exec("TRUNCATE #{table}")
  target.copy_data("COPY #{table} (#{columns}) FROM STDIN", PG::TextEncoder::CopyRow.new) do
    source.execute("SELECT #{columns} FROM #{table}") do |row|
      target.put_copy_data(row.zip(types.values).map { |value, type| encode_value(value, type) })
    end
  end
  advance_sequence(source, target, table) if types.key?('id')
end

def encode_value(value, type)
  value && type == 'bytea' ? "\\x#{value.unpack1('H*')}" : value
end

# The next id is the one that SQLite would assign.
def advance_sequence(source, target, table)
  last_id = [source.get_first_value("SELECT MAX(id) FROM #{table}"),
             source.get_first_value('SELECT seq FROM sqlite_sequence WHERE name = ?', table)].map(&:to_i).max
  target.exec_params("SELECT setval(pg_get_serial_sequence($1, 'id'), $2, false)", [table, last_id + 1])
end

source = SQLite3::Database.new(ARGV.fetch(0))
target = PG.connect(dbname: 'redmine')
tables = target.exec("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").column_values(0)
tables.each { |table| copy_rows(source, target, table) }
target.exec('VACUUM ANALYZE')
